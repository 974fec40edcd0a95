//! References to secrets. The file never holds one itself.

use std::fmt;
use std::path::PathBuf;

use crate::reference::Kind;
use crate::section::Section;
use crate::setting::Setting;

/// The endings of a secret's three keys, and what each takes.
pub(crate) const PLACES: [(&str, &str); 3] = [
    (
        "secret",
        "the ARN of a secret in Secrets Manager, with #member after it for one member of its JSON",
    ),
    ("env", "the name of an environment variable"),
    ("file", "the path of a file"),
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Secret {
    pub place: SecretPlace,
    /// Where the secret is a JSON object, the member that is wanted.
    pub member: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum SecretPlace {
    SecretsManager { arn: String },
    Environment { variable: String },
    File { path: PathBuf },
}

impl Secret {
    pub fn member(&self, name: &str) -> Self {
        Self { place: self.place.clone(), member: Some(name.into()) }
    }

    pub fn arn(&self) -> Option<&str> {
        if let SecretPlace::SecretsManager { arn } = &self.place { Some(arn) } else { None }
    }

    /// Lambda keeps a certificate in Secrets Manager as a member of a JSON object.
    pub(crate) fn certificate(self) -> Self {
        if self.arn().is_some() && self.member.is_none() {
            self.member("certificate")
        } else {
            self
        }
    }
}

impl fmt::Display for SecretPlace {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::SecretsManager { arn } => write!(f, "the secret {arn}"),
            Self::Environment { variable } => write!(f, "the environment variable {variable}"),
            Self::File { path } => write!(f, "the file {}", path.display()),
        }
    }
}

impl<'a> Section<'a> {
    /// Reads `<name>_secret`, `<name>_env` or `<name>_file`. `only_with` is as for any setting.
    pub fn secret(
        &mut self,
        name: &str,
        meaning: &str,
        only_with: Option<(bool, &str)>,
    ) -> Option<Secret> {
        if self.context.is_describing() {
            self.secret_key(name, meaning, only_with).value(Kind::Secret);
            return None;
        }
        let folder = self.context.folder;
        let secrets = PLACES.map(|(suffix, _)| {
            let setting = self.secret_key(&format!("{name}_{suffix}"), meaning, only_with);
            setting.text_as(|text| match suffix {
                "secret" => in_secrets_manager(text),
                "env" => in_environment(text),
                _ => Ok(Secret {
                    place: SecretPlace::File { path: folder.join(text) },
                    member: None,
                }),
            })
        });
        let mut found = secrets.into_iter().flatten();
        let first = found.next();
        if found.next().is_some() {
            self.complain(format!(
                "set only one of `{name}_secret`, `{name}_env` and `{name}_file`"
            ));
        }
        first
    }

    fn secret_key(
        &mut self,
        name: &str,
        meaning: &str,
        only_with: Option<(bool, &str)>,
    ) -> Setting<'_, 'a> {
        let setting = self.key(name, meaning);
        match only_with {
            Some((applies, condition)) => setting.only_with(applies, condition),
            None => setting,
        }
    }
}

/// Neither message repeats the text, which may be the secret itself.
fn in_secrets_manager(text: &str) -> Result<Secret, String> {
    let (arn, member) =
        text.split_once('#').map_or((text, None), |(arn, member)| (arn, Some(member.into())));
    let arn = crate::address::arn(arn, "secretsmanager", "secret:", "secret:kafka-AbC123")?;
    Ok(Secret { place: SecretPlace::SecretsManager { arn }, member })
}

fn in_environment(text: &str) -> Result<Secret, String> {
    if !text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Err("expected the name of an environment variable".into());
    }
    Ok(Secret { place: SecretPlace::Environment { variable: text.into() }, member: None })
}
