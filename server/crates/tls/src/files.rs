//! Reads PEM files.

use std::fmt::Display;
use std::path::Path;
use std::{fs, io};

use pem::Pem;
use rustls::pki_types::CertificateDer;

use crate::Problem;

const LARGEST_FILE: u64 = 16 << 20;

/// A path, and the directive that gave it.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub directive: &'a str,
    pub path: &'a Path,
}

impl Source<'_> {
    pub fn problem(self, fault: impl Display, fix: impl Display) -> Problem {
        Problem::new(format!("`{}` {:?} {fault}", self.directive, self.path), fix)
    }

    pub fn sections(self) -> Result<Vec<Pem>, Problem> {
        let text = read(self.path).map_err(|error| self.unreadable(error))?;
        pem::parse_many(text).map_err(|_| self.problem("is damaged", "copy it again, whole"))
    }

    /// At least one.
    pub fn certificates(self) -> Result<Vec<CertificateDer<'static>>, Problem> {
        let fix = "name a PEM file with BEGIN CERTIFICATE; `openssl x509` converts other forms";
        Some(certificates_in(self.sections()?))
            .filter(|found| !found.is_empty())
            .ok_or_else(|| self.problem("holds no certificate", fix))
    }

    /// As in OpenSSL, only the files that are named by a hash count.
    pub fn certificates_in_folder(self) -> Result<Vec<CertificateDer<'static>>, Problem> {
        let entries = fs::read_dir(self.path).map_err(|error| self.unreadable(error))?;
        let hashed = entries.flatten().filter(|it| it.file_name().to_str().is_some_and(is_hash));
        let sections = hashed.filter_map(|it| pem::parse_many(read(&it.path()).ok()?).ok());
        Ok(certificates_in(sections.flatten()))
    }

    fn unreadable(self, error: io::Error) -> Problem {
        let fix = "correct the path, and let the server's user read it";
        self.problem(format_args!("cannot be read: {error}"), fix)
    }
}

/// A pipe would make the reader wait.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    match fs::metadata(path)? {
        file if !file.is_file() => Err(io::Error::other("it is not a regular file")),
        file if file.len() > LARGEST_FILE => Err(io::ErrorKind::FileTooLarge.into()),
        _ => fs::read(path),
    }
}

fn certificates_in(sections: impl IntoIterator<Item = Pem>) -> Vec<CertificateDer<'static>> {
    let certificates = sections.into_iter().filter(|section| section.tag() == "CERTIFICATE");
    certificates.map(|section| section.into_contents().into()).collect()
}

fn is_hash(name: &str) -> bool {
    name.split_once('.').is_some_and(|(hash, number)| {
        hash.len() == 8 && hex::decode(hash).is_ok() && number.parse::<u32>().is_ok()
    })
}
