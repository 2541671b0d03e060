//! The registry of metrics, and their text format.
//!
//! Whatever a series describes holds the series' source. So counting needs no lookup, and the
//! series disappears when its owner is dropped.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, prometheus_text};
use prometheus_client::registry::Registry;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

type Label<'a> = (&'static str, &'a str);
type Labels = Vec<(&'static str, String)>;
type MetricsRegistry = BTreeMap<(Labels, TypeId), Weak<dyn Source>>;

static REGISTRY: Mutex<MetricsRegistry> = Mutex::new(BTreeMap::new());

pub trait Source: Any + Send + Sync {
    fn report(&self, scrape: &mut Scrape);
}

/// Returns the source with these labels, and creates it if there is none. It is exported for as
/// long as somebody holds it.
pub fn register<S: Source>(labels: &[Label], new: impl FnOnce() -> S) -> Arc<S> {
    let key = (owned(labels).collect(), TypeId::of::<S>());
    let mut sources = REGISTRY.lock();
    sources.retain(|_, source| source.strong_count() > 0);
    let known = sources.get(&key).and_then(Weak::upgrade);
    let known = known.and_then(|known| (known as Arc<dyn Any + Send + Sync>).downcast().ok());
    known.unwrap_or_else(|| {
        let source = Arc::new(new());
        sources.insert(key, Arc::<S>::downgrade(&source));
        source
    })
}

fn owned(labels: &[Label]) -> impl Iterator<Item = (&'static str, String)> {
    labels.iter().map(|&(name, value)| (name, value.into()))
}

/// One scrape's series, by name.
#[derive(Default)]
pub struct Scrape {
    /// The labels of the source that is reporting.
    labels: Labels,
    families: BTreeMap<&'static str, Family>,
}

#[derive(Default)]
struct Family {
    help: &'static str,
    series: Vec<(Labels, Box<dyn EncodeMetric>)>,
}

impl Scrape {
    /// A counter's name gets `_total`.
    pub fn add(
        &mut self,
        name: &'static str,
        help: &'static str,
        labels: &[Label],
        metric: impl EncodeMetric + 'static,
    ) {
        let labels = self.labels.iter().cloned().chain(owned(labels)).collect();
        let family = self.families.entry(name).or_default();
        family.help = help;
        family.series.push((labels, Box::new(metric)));
    }
}

#[derive(Debug)]
struct AllSources;

impl Collector for AllSources {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let sources = REGISTRY.lock().clone();
        let mut scrape = Scrape::default();
        for ((labels, _), source) in sources {
            if let Some(source) = source.upgrade() {
                scrape.labels = labels;
                source.report(&mut scrape);
            }
        }
        for (name, Family { help, series }) in &scrape.families {
            let type_ = series[0].1.metric_type();
            let mut family = encoder.encode_descriptor(name, help, None, type_)?;
            match series.as_slice() {
                // A single series without labels is written without braces.
                [(labels, metric)] if labels.is_empty() => metric.encode(family)?,
                _ => {
                    for (labels, metric) in series {
                        metric.encode(family.encode_family(labels)?)?;
                    }
                }
            }
        }
        Ok(())
    }
}

pub fn render() -> Result<String, fmt::Error> {
    let mut registry = Registry::default();
    let mut text = String::new();
    registry.register_collector(Box::new(AllSources));
    prometheus_text::encode(&mut text, &registry)?;
    Ok(text)
}
