//! What a declaration in the table becomes.

use super::Config;
use super::syntax::{Parsed, Syntax};
use super::table::DIRECTIVES;

/// Declares [`Config`] and `DIRECTIVES` from sections of entries of this form:
///
/// ```text
/// /// The summary for the manual.
/// field_name | "older-name": Type = "default", syntax, status, FLAG => check;
/// ```
///
/// The directive's name is the field's, with dashes. Older names, [`Flags`] and
/// the check against other directives are optional.
macro_rules! directives {
    ($($section:literal { $(
        $(#[doc = $summary:literal])+
        $field:ident $(| $alias:literal)*: $type:ty = $default:literal, $syntax:expr, $status:expr
        $(, $flag:ident)* $(=> $check:expr)?;
    )+ })+) => {
        /// The value of every directive. It has no `Debug`, because it holds passwords.
        #[derive(Clone)]
        pub struct Config {
            /// The configuration file that the server was started with, as an absolute path.
            pub file: Option<PathBuf>,
            pub launch: Launch,
            /// What [`Config::load_tls`] last read.
            pub tls: Option<std::sync::Arc<tls::Context>>,
            $($( $(#[doc = $summary])+ pub $field: $type, )+)+
        }

        impl Default for Config {
            fn default() -> Self {
                Self {
                    file: None,
                    launch: Launch::default(),
                    tls: None,
                    $($( $field: default_value(&$syntax, $default), )+)+
                }
            }
        }

        pub(super) static DIRECTIVES: LazyLock<Vec<Directive>> = LazyLock::new(|| vec![$($(
            Directive {
                name: stringify!($field).replace('_', "-"),
                aliases: &[$($alias),*],
                default: $default,
                status: $status,
                flags: Flags::empty()$(.union(Flags::$flag))*,
                checks: &[$($check)?],
                field: Box::new(TypedField::<$type, _> {
                    syntax: $syntax,
                    get: |config| &config.$field,
                    get_mut: |config| &mut config.$field,
                }),
                #[cfg(test)]
                section: $section,
                #[cfg(test)]
                summary: concat!($($summary),+),
            },
        )+)+]);
    };
}
pub(super) use directives;

pub fn default_value<T>(syntax: &impl Syntax<T>, text: &str) -> T {
    syntax.parse(text.as_bytes()).expect("a default is valid")
}

bitflags::bitflags! {
    #[derive(Clone, Copy)]
    pub struct Flags: u8 {
        /// Only set at start.
        const IMMUTABLE = 1;
        /// `CONFIG SET` needs `enable-protected-configs`.
        const PROTECTED = 1 << 1;
        /// The value never appears in a message.
        const SENSITIVE = 1 << 2;
        /// `CONFIG GET` gives it by name, but for no pattern.
        const HIDDEN = 1 << 3;
        /// Unknown to `CONFIG`.
        const FILE_ONLY = 1 << 4;
    }
}

/// What setting a directive does in this version.
#[derive(Clone, Copy)]
pub enum Status {
    Works,
    /// It tunes a mechanism that ringkv does without, for this reason.
    NoEffect(&'static str),
    /// It only tunes this feature, which is not built and therefore off.
    Tunes(&'static str),
    /// Any value but the default asks for this feature, and is refused.
    NotBuilt(&'static str),
    /// Like `NotBuilt`, with more values that ask for nothing: in words, and as a test.
    NotBuiltUnless(&'static str, &'static str, fn(&Config) -> bool),
}

/// A rule that ties a directive to others.
pub type Check = fn(&Config) -> Result<(), &'static str>;

pub struct Directive {
    pub name: String,
    pub aliases: &'static [&'static str],
    pub default: &'static str,
    pub status: Status,
    pub flags: Flags,
    pub checks: &'static [Check],
    pub field: Box<dyn Field>,
    #[cfg(test)]
    pub section: &'static str,
    #[cfg(test)]
    pub summary: &'static str,
}

impl Directive {
    /// The directive that `name` stands for in any letter case, and that name's own spelling.
    pub fn find(name: &[u8]) -> Option<(&'static Self, &'static str)> {
        Self::all_names().find(|(_, known)| known.as_bytes().eq_ignore_ascii_case(name))
    }

    /// Every current and older name.
    pub fn all_names() -> impl Iterator<Item = (&'static Self, &'static str)> {
        DIRECTIVES.iter().flat_map(|directive| {
            std::iter::once(directive.name.as_str())
                .chain(directive.aliases.iter().copied())
                .map(move |name| (directive, name))
        })
    }

    /// Judges the value once all directives are read, since a later line may undo an earlier one.
    pub fn verify(&self, config: &Config) -> Parsed<()> {
        self.checks.iter().try_for_each(|check| check(config))?;
        let feature = match self.status {
            Status::NotBuilt(feature) if !self.field.equals(config, self.default) => feature,
            Status::NotBuiltUnless(feature, _, asks_for_nothing) if !asks_for_nothing(config) => {
                feature
            }
            _ => return Ok(()),
        };
        let accepted = match self.accepted_values() {
            Some(values) => format!(" (accepted: {values})"),
            None => String::new(),
        };
        Err(format!("this version of ringkv does not support {feature}{accepted}"))
    }

    /// The values that ask for nothing, if the directive's feature is not built.
    pub fn accepted_values(&self) -> Option<&'static str> {
        match self.status {
            Status::NotBuiltUnless(_, values, _) => Some(values),
            Status::NotBuilt(_) if self.flags.contains(Flags::FILE_ONLY) => None,
            Status::NotBuilt(_) if self.default.is_empty() => Some("\"\""),
            Status::NotBuilt(_) => Some(self.default),
            _ => None,
        }
    }

    /// Why this accepted value changes nothing, if the user should be told so.
    pub fn why_no_effect(&self, config: &Config) -> Option<String> {
        match self.status {
            Status::Works | Status::NotBuilt(_) => None,
            Status::NotBuiltUnless(..) if self.field.equals(config, self.default) => None,
            Status::NoEffect(reason) => Some(reason.into()),
            Status::Tunes(feature) | Status::NotBuiltUnless(feature, ..) => {
                Some(format!("this version does not support {feature}"))
            }
        }
    }
}

/// Whether the value of the directive `name` is a secret, if there is such a directive.
pub fn is_sensitive(name: &[u8]) -> Option<bool> {
    Directive::find(name).map(|(directive, _)| directive.flags.contains(Flags::SENSITIVE))
}

/// One field of [`Config`] with its [`Syntax`], whatever its type.
pub trait Field: Send + Sync {
    fn print(&self, config: &Config) -> Vec<u8>;
    fn write(&self, config: &Config) -> Vec<u8>;
    fn describe(&self) -> String;
    fn equals(&self, config: &Config, text: &str) -> bool;
    fn update(&self, config: &mut Config, text: &[u8]) -> Parsed<()>;
    fn read_line(&self, config: &mut Config, arguments: &[Vec<u8>], repeated: bool) -> Parsed<()>;
}

pub struct TypedField<T, S> {
    pub syntax: S,
    pub get: fn(&Config) -> &T,
    pub get_mut: fn(&mut Config) -> &mut T,
}

impl<T: PartialEq, S: Syntax<T> + Send + Sync> Field for TypedField<T, S> {
    fn print(&self, config: &Config) -> Vec<u8> {
        self.syntax.print((self.get)(config))
    }

    fn write(&self, config: &Config) -> Vec<u8> {
        self.syntax.write((self.get)(config))
    }

    fn describe(&self) -> String {
        self.syntax.describe()
    }

    fn equals(&self, config: &Config, text: &str) -> bool {
        self.syntax.parse(text.as_bytes()).as_ref() == Ok((self.get)(config))
    }

    fn update(&self, config: &mut Config, text: &[u8]) -> Parsed<()> {
        self.syntax.update((self.get_mut)(config), text)
    }

    fn read_line(&self, config: &mut Config, arguments: &[Vec<u8>], repeated: bool) -> Parsed<()> {
        self.syntax.read_line((self.get_mut)(config), arguments, repeated)
    }
}
