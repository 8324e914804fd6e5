//! Keywords, free text and paths.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use super::{Parsed, Refined, Syntax};

/// `yes` or `no`.
pub struct YesNo;

impl Syntax<bool> for YesNo {
    fn parse(&self, text: &[u8]) -> Parsed<bool> {
        match text.to_ascii_lowercase().as_slice() {
            b"yes" => Ok(true),
            b"no" => Ok(false),
            _ => Err("argument must be 'yes' or 'no'".into()),
        }
    }

    fn print(&self, value: &bool) -> Vec<u8> {
        if *value { "yes" } else { "no" }.into()
    }

    fn describe(&self) -> String {
        "yes, no".into()
    }
}

/// One of these words, in any letter case.
pub struct OneOf(pub &'static [&'static str]);

impl Syntax<&'static str> for OneOf {
    fn parse(&self, text: &[u8]) -> Parsed<&'static str> {
        Ok(self.0[position_among(self.0, text)?])
    }

    fn print(&self, value: &&'static str) -> Vec<u8> {
        (*value).into()
    }

    fn describe(&self) -> String {
        self.0.join(", ")
    }
}

/// An enum with a word for each variant.
pub trait Keyword: Copy + 'static {
    const ALL: &[Self];

    fn word(self) -> &'static str;

    fn words() -> Vec<&'static str> {
        Self::ALL.iter().map(|variant| variant.word()).collect()
    }
}

/// The word of one variant of the field's type.
pub struct Variant;

impl<T: Keyword> Syntax<T> for Variant {
    fn parse(&self, text: &[u8]) -> Parsed<T> {
        Ok(T::ALL[position_among(&T::words(), text)?])
    }

    fn print(&self, value: &T) -> Vec<u8> {
        value.word().into()
    }

    fn describe(&self) -> String {
        T::words().join(", ")
    }
}

pub(super) fn position_among(words: &[&str], text: &[u8]) -> Parsed<usize> {
    words
        .iter()
        .position(|word| word.as_bytes().eq_ignore_ascii_case(text))
        .ok_or_else(|| format!("argument(s) must be one of the following: {}", words.join(", ")))
}

/// Any bytes.
pub struct Text;

impl Syntax<Vec<u8>> for Text {
    fn parse(&self, text: &[u8]) -> Parsed<Vec<u8>> {
        Ok(text.into())
    }

    fn print(&self, value: &Vec<u8>) -> Vec<u8> {
        value.clone()
    }

    fn describe(&self) -> String {
        "text".into()
    }
}

type CheckedText = Refined<Text, Vec<u8>>;

pub const DUMP_NAME: CheckedText = Refined(Text, "a file name", |name| {
    without_folder(name).ok_or("dbfilename can't be a path, just a filename")
});

pub const AOF_NAME: CheckedText = Refined(Text, "a file name", |name| match name[..] {
    [] => Err("appendfilename can't be empty"),
    _ => without_folder(name).ok_or("appendfilename can't be a path, just a filename"),
});

pub const AOF_FOLDER_NAME: CheckedText = Refined(Text, "a folder name", |name| match name[..] {
    [] => Err("appenddirname can't be empty"),
    _ => without_folder(name).ok_or("appenddirname can't be a path, just a dirname"),
});

fn without_folder(name: Vec<u8>) -> Option<Vec<u8>> {
    (!name.iter().any(|byte| b"/\\".contains(byte))).then_some(name)
}

pub const HOST_NAME: CheckedText = Refined(Text, "a host name", host_name);

pub const HOST_OR_IP: CheckedText = Refined(Text, "a host name or IP address", |name| {
    match super::parse_as::<std::net::IpAddr>(&name) {
        Some(_) => Ok(name),
        None => host_name(name),
    }
});

fn host_name(name: Vec<u8>) -> Result<Vec<u8>, &'static str> {
    if name.len() >= 256 {
        return Err("Hostnames must be less than 256 characters");
    }
    alphanumeric_or(b"-.", name)
        .ok_or("Hostnames may only contain alphanumeric characters, hyphens or dots")
}

pub const NODE_NAME: CheckedText = Refined(Text, "a name", |name| {
    alphanumeric_or(b"-._/`", name).ok_or("Announced human node name contained invalid character")
});

pub const TITLE_TEMPLATE: CheckedText = Refined(Text, "text", |template| match template[..] {
    [] => Err("template format is invalid or contains unknown variables"),
    _ => Ok(template),
});

fn alphanumeric_or(others: &[u8], text: Vec<u8>) -> Option<Vec<u8>> {
    text.iter().all(|byte| byte.is_ascii_alphanumeric() || others.contains(byte)).then_some(text)
}

/// A path, or the empty string for none.
pub struct OptionalPath;

impl Syntax<Option<PathBuf>> for OptionalPath {
    fn parse(&self, text: &[u8]) -> Parsed<Option<PathBuf>> {
        Ok((!text.is_empty()).then(|| as_path(text).into()))
    }

    fn print(&self, value: &Option<PathBuf>) -> Vec<u8> {
        value.iter().flat_map(|path| path.as_os_str().as_bytes()).copied().collect()
    }

    fn describe(&self) -> String {
        "a path".into()
    }
}

/// A folder that exists, held as an absolute path. As with `cd`, a relative one
/// starts from the previous value.
pub struct Folder;

impl Syntax<PathBuf> for Folder {
    fn parse(&self, text: &[u8]) -> Parsed<PathBuf> {
        let path = as_path(text);
        Ok(path.canonicalize().unwrap_or_else(|_| path.into()))
    }

    fn print(&self, value: &PathBuf) -> Vec<u8> {
        value.as_os_str().as_bytes().into()
    }

    fn describe(&self) -> String {
        "an existing folder".into()
    }

    fn update(&self, value: &mut PathBuf, text: &[u8]) -> Parsed<()> {
        let refuse = |errno: Errno| errno.desc().to_owned();
        if text.is_empty() {
            return Err(refuse(Errno::ENOENT));
        }
        let folder = value
            .join(as_path(text))
            .canonicalize()
            .map_err(|error: io::Error| refuse(error.try_into().unwrap_or(Errno::EINVAL)))?;
        if !folder.is_dir() {
            return Err(refuse(Errno::ENOTDIR));
        }
        *value = folder;
        Ok(())
    }
}

pub fn as_path(text: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(text))
}
