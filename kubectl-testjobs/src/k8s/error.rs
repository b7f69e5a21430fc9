//! The ways in which an API request fails, classified by how a caller should react.

use std::error::Error;

use http::StatusCode;

use crate::observe::{is_quota_message, is_webhook_failure, with_webhook_remedy};

#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{message}")]
    Status { code: StatusCode, reason: String, message: String },
    /// The request may or may not have taken effect.
    #[error("cannot reach the cluster at {server}: {cause}")]
    NoAnswer { server: String, cause: String },
    #[error("{0}")]
    Invalid(String),
}

impl ApiError {
    /// Builds the error for an unsuccessful response. The body may not be a `Status`, for example
    /// if a proxy sent it.
    pub fn status(code: StatusCode, body: &[u8]) -> Self {
        let status: kube::core::Status = serde_json::from_slice(body).unwrap_or_default();
        let message = match code {
            StatusCode::UNAUTHORIZED => {
                "the cluster does not accept your credentials (Unauthorized): log in again, or check --context".into()
            }
            _ if status.message.is_empty() => format!("the server answered {code}"),
            _ => with_webhook_remedy(status.message),
        };
        Self::Status { code, reason: status.reason, message }
    }

    pub fn code(&self) -> Option<StatusCode> {
        match self {
            Self::Status { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn is_not_found(&self) -> bool {
        self.code() == Some(StatusCode::NOT_FOUND)
    }

    pub fn is_forbidden(&self) -> bool {
        self.code() == Some(StatusCode::FORBIDDEN)
    }

    pub fn is_conflict(&self) -> bool {
        matches!(self, Self::Status { reason, .. } if reason == "Conflict")
    }

    pub fn is_already_exists(&self) -> bool {
        matches!(self, Self::Status { reason, .. } if reason == "AlreadyExists")
    }

    pub fn is_quota(&self) -> bool {
        matches!(self, Self::Status { code: StatusCode::FORBIDDEN, message, .. } if is_quota_message(message))
    }

    pub fn is_webhook_failure(&self) -> bool {
        matches!(self, Self::Status { message, .. } if is_webhook_failure(message))
    }

    /// Whether the same request may succeed later. Credentials are renewed after a 401.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Status { code, .. } => {
                code.is_server_error() || matches!(code.as_u16(), 401 | 408 | 410 | 429)
            }
            Self::NoAnswer { .. } => true,
            Self::Invalid(_) => false,
        }
    }
}

impl From<kube::core::request::Error> for ApiError {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}

/// The message of the innermost error, which says what actually happened.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
