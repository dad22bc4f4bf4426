//! The `telemetry` block.

use pannier_hcl::literal::Item;
use pannier_model::Span;

use crate::read::{Outcome, Reader, set};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TelemetryConfig {
    pub prometheus_metrics: bool,
    /// Even those that name jobs, volumes or nodes need no token.
    pub public_metrics: bool,
    pub publish_node_metrics: bool,
    pub publish_allocation_metrics: bool,
    pub disable_hostname: bool,
    pub use_node_name: bool,
    pub disable_dispatched_job_summary_metrics: bool,
    /// For this long, scrapes share what was collected.
    pub collection_interval: Span,
    pub filter_default: bool,
    /// Each start of a name, and whether it is allowed.
    pub prefix_filter: Vec<(String, bool)>,
}

impl Default for TelemetryConfig {
    fn default() -> Self {
        Self {
            prometheus_metrics: false,
            public_metrics: false,
            publish_node_metrics: false,
            publish_allocation_metrics: false,
            disable_hostname: false,
            use_node_name: false,
            disable_dispatched_job_summary_metrics: false,
            collection_interval: Span::secs(1),
            filter_default: true,
            prefix_filter: Vec::new(),
        }
    }
}

impl TelemetryConfig {
    /// The longest prefix decides. Of two that are the same, the one that blocks does.
    pub fn publishes(&self, metric: &str) -> bool {
        let rules = self.prefix_filter.iter().filter(|(prefix, _)| metric.starts_with(prefix));
        rules.max_by_key(|(prefix, allows)| (prefix.len(), !allows)).map_or(self.filter_default, |(_, allows)| *allows)
    }
}

impl Reader {
    pub(crate) fn telemetry(&mut self, config: &mut TelemetryConfig, item: &Item) -> Outcome {
        match item.name().as_str() {
            "prometheus_metrics" => config.prometheus_metrics |= item.flag()?,
            "public_metrics" => config.public_metrics = item.flag()?,
            "publish_node_metrics" => config.publish_node_metrics |= item.flag()?,
            "publish_allocation_metrics" => config.publish_allocation_metrics |= item.flag()?,
            "disable_hostname" => config.disable_hostname |= item.flag()?,
            "use_node_name" => config.use_node_name |= item.flag()?,
            "disable_dispatched_job_summary_metrics" => config.disable_dispatched_job_summary_metrics |= item.flag()?,
            "collection_interval" => set(&mut config.collection_interval, item.duration()?),
            "filter_default" => config.filter_default = item.flag()?,
            "prefix_filter" => {
                let rule = |text: &String| match text.split_at_checked(1) {
                    Some((sign @ ("+" | "-"), prefix)) => Ok((prefix.to_owned(), sign == "+")),
                    _ => Err(item.invalid(format!("{text:?} must begin with + or -"))),
                };
                let rules = item.texts()?.iter().filter(|text| !text.is_empty()).map(rule).collect::<Result<_, _>>()?;
                set(&mut config.prefix_filter, rules);
            }
            _ => self.ignore(item)?,
        }
        Ok(())
    }
}
