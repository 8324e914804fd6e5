//! Private keys, in each form that OpenSSL writes.

use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockModeDecrypt, KeyIvInit};
use der::Decode;
use md5::{Digest, Md5};
use pkcs8::EncryptedPrivateKeyInfoRef;
use rustls::pki_types::PrivateKeyDer;

use crate::Problem;
use crate::files::Source;

enum Locked {
    WrongPassphrase,
    UnknownCipher,
}

pub fn read(source: Source<'_>, passphrase: &[u8]) -> Result<PrivateKeyDer<'static>, Problem> {
    let is_key = |section: &pem::Pem| section.tag().ends_with("PRIVATE KEY");
    let section = source.sections()?.into_iter().find(is_key).ok_or_else(|| {
        let fix = "name a PEM file with a PRIVATE KEY; `openssl pkey` converts other forms";
        source.problem("holds no private key", fix)
    })?;
    let plain = match (section.tag(), section.headers().get("DEK-Info")) {
        ("ENCRYPTED PRIVATE KEY", _) => decrypt_pkcs8(section.contents(), passphrase),
        (_, Some(cipher)) => decrypt_traditional(section.contents(), cipher, passphrase),
        _ => return section.into_contents().try_into().map_err(|_| unusable(source)),
    };
    // A wrong passphrase can give valid padding by chance.
    let key = plain.and_then(|plain| plain.try_into().or(Err(Locked::WrongPassphrase)));
    let set_it = format!("set `{}-pass` to its passphrase", source.directive);
    key.map_err(|locked| match locked {
        Locked::UnknownCipher => source.problem(
            "is encrypted with a cipher that is not supported",
            "encrypt it anew: openssl pkcs8 -topk8 -v2 aes256 -in OLD -out NEW",
        ),
        Locked::WrongPassphrase if passphrase.is_empty() => source.problem("is encrypted", set_it),
        Locked::WrongPassphrase => source.problem("does not open with the passphrase", set_it),
    })
}

pub fn unusable(source: Source<'_>) -> Problem {
    source.problem(
        "holds a key that is not supported",
        "use RSA (not RSA-PSS) of 2048 to 4096 bits, ECDSA on P-256 or P-384, or Ed25519",
    )
}

fn decrypt_pkcs8(bytes: &[u8], passphrase: &[u8]) -> Result<Vec<u8>, Locked> {
    let key = EncryptedPrivateKeyInfoRef::from_der(bytes).or(Err(Locked::UnknownCipher))?;
    key.encryption_algorithm.pbes2().ok_or(Locked::UnknownCipher)?;
    Ok(key.decrypt(passphrase).or(Err(Locked::WrongPassphrase))?.as_bytes().to_vec())
}

/// `header` is a cipher and its initialisation vector, as in `AES-128-CBC,00FF…`.
fn decrypt_traditional(bytes: &[u8], header: &str, passphrase: &[u8]) -> Result<Vec<u8>, Locked> {
    let (cipher, vector) = header.split_once(',').ok_or(Locked::UnknownCipher)?;
    let vector = hex::decode(vector.trim()).or(Err(Locked::UnknownCipher))?;
    let decrypt = match cipher.trim() {
        "AES-128-CBC" => decrypt_with::<cbc::Decryptor<aes::Aes128>>,
        "AES-192-CBC" => decrypt_with::<cbc::Decryptor<aes::Aes192>>,
        "AES-256-CBC" => decrypt_with::<cbc::Decryptor<aes::Aes256>>,
        "DES-EDE3-CBC" => decrypt_with::<cbc::Decryptor<des::TdesEde3>>,
        _ => return Err(Locked::UnknownCipher),
    };
    // The key is two chained MD5 digests, salted with the start of the vector.
    let salt = vector.get(..8).ok_or(Locked::UnknownCipher)?;
    let first = Md5::digest([passphrase, salt].concat());
    let second = Md5::digest([&first, passphrase, salt].concat());
    decrypt(bytes, &[first, second].concat(), &vector).ok_or(Locked::WrongPassphrase)
}

fn decrypt_with<Mode: KeyIvInit + BlockModeDecrypt>(
    bytes: &[u8],
    key: &[u8],
    vector: &[u8],
) -> Option<Vec<u8>> {
    let mode = Mode::new_from_slices(&key[..Mode::key_size()], vector).ok()?;
    mode.decrypt_padded_vec::<Pkcs7>(bytes).ok()
}
