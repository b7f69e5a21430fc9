//! What `/metrics` serves.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Registry, Unit};

type Labels<const N: usize> = [(&'static str, &'static str); N];

pub struct Metrics {
    registry: Registry,
    pub reviews: Family<Labels<2>, Counter>,
    pub refusals: Family<Labels<1>, Counter>,
    pub duration: Histogram,
    pub certificate_expiry: Gauge,
    pub certificate_errors: Counter,
}

impl Metrics {
    pub fn new() -> Self {
        let buckets = [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.01, 0.05, 0.25, 1.0, 10.0];
        let mut metrics = Self {
            registry: Registry::with_prefix("testjobs_webhook"),
            reviews: Family::default(),
            refusals: Family::default(),
            duration: Histogram::new(buckets),
            certificate_expiry: Gauge::default(),
            certificate_errors: Counter::default(),
        };
        let registry = &mut metrics.registry;
        registry.register("reviews", "Reviews answered", metrics.reviews.clone());
        registry.register("refusals", "Requests that held no review", metrics.refusals.clone());
        registry.register_with_unit(
            "review_duration",
            "From a review's headers to its answer",
            Unit::Seconds,
            metrics.duration.clone(),
        );
        registry.register_with_unit(
            "certificate_expiry_timestamp",
            "When the serving certificate expires, or 0 while there is none",
            Unit::Seconds,
            metrics.certificate_expiry.clone(),
        );
        registry.register(
            "certificate_errors",
            "Failed attempts to load or renew the certificate",
            metrics.certificate_errors.clone(),
        );
        metrics
    }

    /// Encodes the metrics in the `OpenMetrics` text format.
    pub fn encode(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)?;
        Ok(text)
    }
}
