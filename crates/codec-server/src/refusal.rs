use hyper::StatusCode;
use rowcast_payload::ErrorKind;

/// A request that is not served. The message goes to the client and to the log.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub(crate) status: StatusCode,
    pub(crate) message: String,
}

impl Refusal {
    pub(crate) fn new(status: StatusCode, message: impl ToString) -> Refusal {
        Refusal { status, message: message.to_string() }
    }

    pub(crate) fn unauthenticated(message: impl ToString) -> Refusal {
        Refusal::new(StatusCode::UNAUTHORIZED, message)
    }

    pub(crate) fn forbidden(message: impl ToString) -> Refusal {
        Refusal::new(StatusCode::FORBIDDEN, message)
    }
}

impl From<rowcast_payload::Error> for Refusal {
    fn from(error: rowcast_payload::Error) -> Refusal {
        match error.kind() {
            ErrorKind::TooLarge => Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, error),
            _ => Refusal::new(StatusCode::BAD_REQUEST, error),
        }
    }
}
