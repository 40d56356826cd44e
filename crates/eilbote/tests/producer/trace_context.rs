use eilbote::{SpanContext, TraceContext};

use crate::support::*;

const PARENT: &str = "00-00000000000000000000000000000abc-0000000000000007-01";

/// The headers that `record` is stored with, each as `name: value`.
fn stored_headers(tracer: TraceContext, record: Record<'_>) -> Vec<String> {
    let cluster = cluster(1, 1);
    let mut config = config(&cluster, &[]);
    config.interceptor(tracer);
    deliver(&warm(config), record).unwrap();
    let headers = cluster.records(TOPIC, 0).remove(0).headers.into_iter();
    headers.map(|(name, value)| format!("{name}: {}", String::from_utf8_lossy(&value.unwrap()))).collect()
}

fn in_trace(trace_id: u128) -> TraceContext {
    TraceContext::new(move || Some(SpanContext { trace_id, span_id: 7, sampled: true, state: "shop=1".into() }))
}

fn both_headers() -> [String; 2] {
    [format!("traceparent: {PARENT}"), "tracestate: shop=1".into()]
}

#[test]
fn a_record_gets_the_current_span_unless_it_has_its_own_or_the_span_is_invalid() {
    assert_eq!(stored_headers(in_trace(0xabc), record(0)), both_headers());
    assert_eq!(stored_headers(in_trace(0xabc), record(0).header("traceparent", "own")), ["traceparent: own"]);
    assert_eq!(stored_headers(in_trace(0), record(0)), [""; 0]);
}

#[cfg(feature = "opentelemetry")]
#[test]
fn the_span_can_come_from_opentelemetry() {
    use opentelemetry::trace::{self, TraceContextExt, TraceFlags};

    assert_eq!(stored_headers(TraceContext::opentelemetry(), record(0)), [""; 0]);
    let span = trace::SpanContext::new(0xabc.into(), 7.into(), TraceFlags::SAMPLED, true, "shop=1".parse().unwrap());
    let _current = opentelemetry::Context::new().with_remote_span_context(span).attach();
    assert_eq!(stored_headers(TraceContext::opentelemetry(), record(0)), both_headers());
}
