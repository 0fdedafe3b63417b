//! Sends requests, and decides which errors are retried, how soon, and for how long.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    rc::Rc,
    time::Duration,
};

use backon::{BackoffBuilder, ExponentialBuilder};
use bytes::Bytes;
use http::{Method, Response, header};
use tokio::time::{Instant, timeout};

use super::{ApiError, Extent, Fault, Transport, error::decode, request::Request};
use crate::{
    deadline::Deadline,
    duration::GoDuration,
    k8s::{Object, ObjectRef, kinds},
    progress::Progress,
    warning::Warning,
};

/// The timeout of the first attempt. It exceeds a webhook's default of 10 s, so that the API server reports a webhook's
/// timeout first. It doubles after each timeout, so that a slow server can still finish.
const FIRST_ATTEMPT_LIMIT: Duration = Duration::from_secs(12);
/// How long to retry a refusal that a stale cache may cause, as after a role is created. A longer refusal is real.
const CACHE_LAG: Duration = Duration::from_secs(10);
/// How long to retry a write that meets a CRD's old schema. With several API servers, that can last 5 s.
pub const SCHEMA_LAG: Duration = Duration::from_secs(5);
/// Like `SCHEMA_LAG`, for when this run changed no CRD but another process may just have done so.
const UNSEEN_SCHEMA_LAG: Duration = Duration::from_secs(2);
/// If the deadline interrupts a request sooner than this, the message does not blame a slow server.
const QUICK: Duration = Duration::from_secs(1);
const BRIEFLY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub enum RetryPolicy {
    /// Transient faults are retried until the deadline.
    UntilDeadline,
    /// Like `UntilDeadline`, but a 403 is returned at once, because the caller can do without the permission.
    Optional,
    /// Transient faults are retried only briefly, because the caller has a safe fallback.
    Brief,
    /// Like `Brief`, but a 403 is returned at once.
    OptionalAndBrief,
    /// Like `UntilDeadline`, but like `Brief` if a conversion webhook is down, since the release may be its fix.
    UnlessConversionFails,
    /// Transient faults are returned, because the caller polls and reports the fault as the target's last state.
    Polling,
    /// Nothing is retried, because the caller can estimate the answer by itself.
    Never,
}

/// Sends all the requests of a run, and remembers the API server's rate limiting and schema changes.
pub struct Connection {
    /// This is `None` for a run that only waits on URLs.
    transport: Option<Transport>,
    pub deadline: Deadline,
    pub progress: Rc<Progress>,
    /// After a 429, every request waits until this time, and not only the one that was refused.
    hold_until: Cell<Instant>,
    /// When this run last updated a CRD.
    pub schema_changed: Cell<Option<Instant>>,
    warned: RefCell<BTreeSet<String>>,
}

impl Connection {
    pub fn new(transport: Option<Transport>, deadline: Deadline, progress: Rc<Progress>) -> Self {
        let hold_until = Cell::new(Instant::now());
        let schema_changed = Cell::new(None);
        Self { transport, deadline, progress, hold_until, schema_changed, warned: RefCell::default() }
    }

    pub fn until(&self, deadline: Deadline) -> Self {
        Self::new(self.transport.clone(), deadline, Rc::default())
    }

    pub async fn send(&self, request: &Request, policy: RetryPolicy) -> Result<Response<Bytes>, ApiError> {
        let Self { deadline, progress, .. } = self;
        let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(50)).with_jitter();
        let mut delays = backoff.with_max_delay(Duration::from_millis(500)).without_max_times().build();
        let first_try = Instant::now();
        let mut limit = FIRST_ATTEMPT_LIMIT;
        let mut last: Option<ApiError> = None;
        let mut _refusal = None;
        let out_of_time = || ApiError::new(request, Fault::OutOfTime, "the deadline passed first");
        loop {
            let hold = self.hold_until.get().saturating_duration_since(Instant::now());
            let delay = last.as_ref().and_then(|_| delays.next()).unwrap_or_default().max(hold);
            if deadline.remaining().is_zero() || !delay.is_zero() && !deadline.pause(delay).await {
                return Err(last.unwrap_or_else(out_of_time));
            }
            let allowed = limit.min(deadline.remaining());
            let error = match timeout(allowed, self.send_once(request)).await {
                Ok(Ok(response)) => {
                    if last.is_some() {
                        progress.stop_waiting(&request.subject.label);
                    }
                    return Ok(response);
                }
                Ok(Err(error)) => error,
                // The deadline interrupted this attempt, so report the previous attempt's error, which says more.
                Err(_) if allowed < limit && last.is_some() => continue,
                Err(_) if allowed < limit && allowed < QUICK => return Err(out_of_time()),
                Err(_) => {
                    limit *= 2;
                    let waited = GoDuration::seconds(allowed.as_secs());
                    ApiError::new(request, Fault::Transient, format!("the API server did not answer within {waited}"))
                }
            };
            if matches!(error.fault, Fault::Forbidden(_)) && self.is_in_vanished_namespace(request).await {
                return Err(ApiError::new(request, Fault::NotFound, "its namespace has been deleted"));
            }
            if !self.is_worth_retrying(request, policy, &error, first_try) {
                if last.is_some() {
                    progress.stop_waiting(&request.subject.label);
                }
                return Err(error);
            }
            let is_slowness = matches!(error.fault, Fault::Transient | Fault::ConversionFailed);
            _refusal = (!is_slowness).then(|| progress.retry_refusal());
            progress.waiting(&error.object, &error.cause);
            last = Some(error);
        }
    }

    /// Whether a 403 is due to a deleted namespace, which took the run's RoleBinding with it and holds no objects.
    ///
    /// Reading the namespace is an optional permission. Without it, the 403 is reported as it is.
    async fn is_in_vanished_namespace(&self, request: &Request) -> bool {
        if request.method != Method::GET {
            return false;
        }
        let Some(namespace) = request.subject.namespace.clone() else {
            return false;
        };
        let read = Request::get(&ObjectRef::cluster_wide(kinds::NAMESPACE, namespace), Extent::Metadata);
        match timeout(FIRST_ATTEMPT_LIMIT.min(self.deadline.remaining()), self.send_once(&read)).await {
            Ok(Ok(reply)) => decode::<Object>(&read, reply.body()).is_ok_and(|namespace| namespace.is_terminating()),
            Ok(Err(error)) => error.fault == Fault::NotFound,
            Err(_) => false,
        }
    }

    fn is_worth_retrying(&self, request: &Request, policy: RetryPolicy, error: &ApiError, first_try: Instant) -> bool {
        let has_crd_schema = request.content_type == Request::APPLY && request.subject.may_be_custom;
        let schema_is_new = self.schema_changed.get().is_some_and(|at| at.elapsed() < SCHEMA_LAG);
        match (&error.fault, policy) {
            (_, RetryPolicy::Never)
            | (Fault::Forbidden(_) | Fault::Unauthorized, RetryPolicy::Optional | RetryPolicy::OptionalAndBrief) => {
                false
            }
            (Fault::Forbidden(_) | Fault::Unauthorized, _) => first_try.elapsed() < CACHE_LAG,
            (_, RetryPolicy::Polling) => false,
            (Fault::Transient | Fault::ConversionFailed, RetryPolicy::Brief | RetryPolicy::OptionalAndBrief)
            | (Fault::ConversionFailed, RetryPolicy::UnlessConversionFails) => first_try.elapsed() < BRIEFLY,
            (Fault::Transient | Fault::ConversionFailed, _) => true,
            (Fault::Lagging, _) => first_try.elapsed() < CACHE_LAG,
            (Fault::Unserved, _) => request.is_known_served && first_try.elapsed() < CACHE_LAG,
            (Fault::UnknownField, _) if has_crd_schema => schema_is_new || first_try.elapsed() < UNSEEN_SCHEMA_LAG,
            (Fault::Invalid, _) if has_crd_schema => schema_is_new,
            _ => false,
        }
    }

    async fn send_once(&self, request: &Request) -> Result<Response<Bytes>, ApiError> {
        let invalid = |cause: &dyn std::fmt::Display| ApiError::new(request, Fault::Invalid, cause);
        let transport = self.transport.as_ref().ok_or_else(|| invalid(&"no cluster is configured"))?;
        let sent = Instant::now();
        self.progress.count_request();
        let response =
            transport.exchange(request.to_http().map_err(|error| invalid(&error))?, request.longest_reply).await;
        let response = response.map_err(|(fault, cause)| ApiError::new(request, fault, cause))?;
        let status = response.status();
        tracing::trace!("{} {}: {} in {:.1?}", request.method, request.uri, status.as_u16(), sent.elapsed());

        for warning in response.headers().get_all(header::WARNING) {
            self.log_server_warning(request, &String::from_utf8_lossy(warning.as_bytes()));
        }
        if status.is_success() {
            return Ok(response);
        }
        let retry_after =
            response.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        if let Some(seconds) = retry_after.or((status == http::StatusCode::TOO_MANY_REQUESTS).then_some(1)) {
            self.hold_until.update(|until| until.max(Instant::now() + Duration::from_secs(u64::min(seconds, 60))));
        }
        Err(ApiError::from_reply(request, status, response.body()))
    }

    /// Logs the text of an API server's `Warning` header. Each distinct text is logged once.
    fn log_server_warning(&self, request: &Request, header: &str) {
        let quoted = header.splitn(3, ' ').last().unwrap_or(header);
        let text = if request.subject.is_secret {
            "the API server sent a warning, withheld because it may quote the Secret".into()
        } else {
            serde_json::from_str(quoted).unwrap_or_else(|_| quoted.to_owned())
        };
        self.warn_once(Warning::FromApiServer, &request.subject.label, text);
    }

    pub fn warn_once(&self, reason: Warning, subject: &str, text: String) {
        let mut warned = self.warned.borrow_mut();
        if !warned.contains(&text) {
            reason.log(format_args!("{subject}: {text}"));
            warned.insert(text);
        }
    }
}
