use std::fmt;

/// Why a call failed. The message holds no secret of the request.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{code}: {message}")]
pub struct CallError {
    pub code: Code,
    pub message: String,
}

/// How far a failed call got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// No connection could be made, so the plugin never saw the request.
    NotSent,
    /// The connection broke or the deadline passed. The work may be done, or still under way.
    NoAnswer,
    /// The plugin ended the call with this status.
    Answered(GrpcCode),
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotSent => "not sent",
            Self::NoAnswer => "no answer",
            Self::Answered(code) => code.name(),
        })
    }
}

macro_rules! grpc_codes {
    ($($variant:ident $name:literal)*) => {
        /// A gRPC status other than `OK`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum GrpcCode { $($variant),* }

        impl GrpcCode {
            /// The spelling that plugins' documentation uses.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            pub(crate) fn of(status: &tonic::Status) -> Self {
                match status.code() {
                    $(tonic::Code::$variant => Self::$variant,)*
                    tonic::Code::Ok => Self::Unknown,
                }
            }
        }
    };
}

grpc_codes! {
    Cancelled "CANCELLED"
    Unknown "UNKNOWN"
    InvalidArgument "INVALID_ARGUMENT"
    DeadlineExceeded "DEADLINE_EXCEEDED"
    NotFound "NOT_FOUND"
    AlreadyExists "ALREADY_EXISTS"
    PermissionDenied "PERMISSION_DENIED"
    ResourceExhausted "RESOURCE_EXHAUSTED"
    FailedPrecondition "FAILED_PRECONDITION"
    Aborted "ABORTED"
    OutOfRange "OUT_OF_RANGE"
    Unimplemented "UNIMPLEMENTED"
    Internal "INTERNAL"
    Unavailable "UNAVAILABLE"
    DataLoss "DATA_LOSS"
    Unauthenticated "UNAUTHENTICATED"
}

impl CallError {
    pub(crate) fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }

    /// The plugin said `OK`, but its reply breaks the specification.
    pub(crate) fn malformed(message: impl Into<String>) -> Self {
        Self::new(Code::Answered(GrpcCode::Internal), message)
    }
}

/// The strings of one request that must not come back in a message. Plugins often quote a failed command line.
#[derive(Default)]
pub(crate) struct Scrubber(Vec<String>);

impl Scrubber {
    pub fn new<'a>(secrets: &crate::Secrets, capabilities: impl IntoIterator<Item = &'a crate::Capability>) -> Self {
        let mut hidden: Vec<String> = secrets.0.values().cloned().collect();
        let flags = capabilities.into_iter().flat_map(crate::Capability::mount_flags).flat_map(|flag| flag.split(','));
        for flag in flags {
            let Some((key, value)) = flag.split_once('=') else { continue };
            hidden.push(flag.to_owned());
            // A bare value such as the 4 of `vers=4` would match all over the message.
            if ["pass", "secret", "key", "token"].iter().any(|word| key.to_lowercase().contains(word)) {
                hidden.push(value.to_owned());
            }
        }
        let variants = |value: &String| [value.trim().to_owned(), value.escape_debug().to_string()];
        hidden.extend(hidden.iter().flat_map(variants).collect::<Vec<_>>());
        hidden.retain(|value| !value.is_empty());
        Self(hidden)
    }

    /// Marks every match before replacing any, since secrets may overlap or contain each other.
    pub fn scrub(&self, message: &str) -> String {
        let mut scrubbed = String::with_capacity(message.len());
        let mut hidden_until = 0;
        for (at, character) in message.char_indices() {
            let longest = self.0.iter().filter(|value| message[at..].starts_with(*value)).map(String::len).max();
            match longest {
                Some(length) => {
                    if at >= hidden_until {
                        scrubbed.push_str("<redacted>");
                    }
                    hidden_until = hidden_until.max(at + length);
                }
                None if at >= hidden_until => scrubbed.push(character),
                None => {}
            }
        }
        scrubbed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{AccessMode, AccessType, Capability, MountFlags, Secrets};

    #[test]
    fn overlapping_and_quoted_secrets_are_hidden() {
        let secrets = [("a", "abcd"), ("b", "cdef"), ("empty", ""), ("pem", "one\ntwo")];
        let secrets = Secrets(secrets.map(|(key, value)| (key.to_owned(), value.to_owned())).into());
        let scrubbed = Scrubber::new(&secrets, []).scrub(r#"é abcdef and "one\ntwo""#);
        assert_eq!(scrubbed, r#"é <redacted> and "<redacted>""#);
    }

    #[test]
    fn mount_flags_with_values_are_hidden() {
        let mount_flags = MountFlags(vec!["noatime".into(), "vers=4,password=hunter2".into()]);
        let access_type = AccessType::Mount { fs_type: String::new(), mount_flags };
        let capability = Capability { access_mode: AccessMode::SingleNodeWriter, access_type };
        let scrubbed = Scrubber::new(&Secrets::default(), [&capability]).scrub("-o noatime,vers=4: exit 4: hunter2");
        assert_eq!(scrubbed, "-o noatime,<redacted>: exit 4: <redacted>");
    }
}
