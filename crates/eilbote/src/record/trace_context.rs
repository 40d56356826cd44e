//! Carrying a trace across Kafka, in the headers of W3C Trace Context.

use std::fmt;

use crate::{BoxError, Interceptor, Record, Verdict};

const TRACEPARENT: &str = "traceparent";
const TRACESTATE: &str = "tracestate";

/// The span that a record is sent from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SpanContext {
    /// The trace's id. Zero is invalid, and adds no header.
    pub trace_id: u128,
    /// The span's id. Zero is invalid, and adds no header.
    pub span_id: u64,
    /// Whether the trace is being recorded.
    pub sampled: bool,
    /// The `tracestate` header; empty for none.
    pub state: String,
}

/// An interceptor that adds the `traceparent` and `tracestate` headers, unless a record brings its own.
///
/// With the `opentelemetry` feature, `TraceContext::opentelemetry()` needs no function.
///
/// ```
/// use eilbote::{Interceptor, Record, SpanContext, TraceContext};
///
/// let tracer = TraceContext::new(|| Some(SpanContext { trace_id: 0xabc, span_id: 7, sampled: true, state: "".into() }));
/// let mut record = Record::to("orders");
/// tracer.on_send(&mut record)?;
/// let expected = b"00-00000000000000000000000000000abc-0000000000000007-01";
/// assert_eq!(record.headers.iter().collect::<Vec<_>>(), [("traceparent", Some(&expected[..]))]);
/// # Ok::<(), eilbote::BoxError>(())
/// ```
pub struct TraceContext(Box<dyn Fn() -> Option<SpanContext> + Send + Sync>);

impl TraceContext {
    /// Asks `current` for the span, on the thread that sends.
    pub fn new(current: impl Fn() -> Option<SpanContext> + Send + Sync + 'static) -> Self {
        Self(Box::new(current))
    }

    /// Takes OpenTelemetry's current span.
    #[cfg(feature = "opentelemetry")]
    pub fn opentelemetry() -> Self {
        use opentelemetry::trace::TraceContextExt;
        Self::new(|| {
            opentelemetry::Context::map_current(|context| {
                let span = context.span();
                let span = span.span_context();
                span.is_valid().then(|| SpanContext {
                    trace_id: u128::from_be_bytes(span.trace_id().to_bytes()),
                    span_id: u64::from_be_bytes(span.span_id().to_bytes()),
                    sampled: span.is_sampled(),
                    state: span.trace_state().header(),
                })
            })
        })
    }
}

impl Interceptor for TraceContext {
    fn on_send(&self, record: &mut Record<'_>) -> Result<Verdict, BoxError> {
        if record.headers.get(TRACEPARENT).is_none()
            && let Some(SpanContext { trace_id: trace @ 1.., span_id: span @ 1.., sampled, state }) = self.0()
        {
            record.headers.push(TRACEPARENT, format!("00-{trace:032x}-{span:016x}-{:02x}", u8::from(sampled)));
            if !state.is_empty() {
                record.headers.push(TRACESTATE, state);
            }
        }
        Ok(Verdict::Send)
    }
}

impl fmt::Debug for TraceContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TraceContext").finish_non_exhaustive()
    }
}
