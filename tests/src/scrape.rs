//! A host's health and metrics, as a kubelet and a scraper see them.

use std::collections::BTreeMap;

use anyhow::Result;
use http::header::AUTHORIZATION;
use http_body_util::BodyExt;

use crate::{Host, eventually};

/// One of a host's listeners.
pub struct Endpoint {
    pub url: String,
    client: kube::Client,
}

impl Host {
    /// Waits for the listener for `health` or `diagnostics`, which a flag has turned on.
    pub async fn endpoint(&self, name: &str) -> Endpoint {
        let words = format!("serving {name} at ");
        let url = eventually(&words, async || {
            let log = self.log();
            let (_, rest) = log.rsplit_once(&words).ok_or("no such line")?;
            let (url, _) = rest.split_once(['\n', '"']).ok_or("half a line")?;
            Ok(url.to_owned())
        })
        .await;
        Endpoint::new(url)
    }
}

impl Endpoint {
    pub(crate) fn new(url: String) -> Self {
        let mut config = kube::Config::new(url.parse().expect("a URL"));
        config.accept_invalid_certs = true;
        config.default_retry = false;
        let client = config.try_into().expect("making a client");
        Self { url, client }
    }

    /// Returns the status and the body of the reply.
    pub async fn get(&self, path: &str, token: Option<&str>) -> (u16, String) {
        let exchange = async {
            let mut request = http::Request::get(path);
            if let Some(token) = token {
                request = request.header(AUTHORIZATION, format!("Bearer {token}"));
            }
            let reply = self.client.send(request.body(Vec::new().into())?).await?;
            let status = reply.status().as_u16();
            let body = reply.into_body().collect().await?.to_bytes();
            Ok((status, String::from_utf8(body.into())?))
        };
        let result: Result<_> = exchange.await;
        result.unwrap_or_else(|error| panic!("GET {}{path}: {error:#}", self.url))
    }

    pub async fn wait_status(&self, path: &str, token: Option<&str>, wanted: u16) -> String {
        eventually(&format!("{wanted} from {path}"), async || {
            match self.get(path, token).await {
                (status, body) if status == wanted => Ok(body),
                other => Err(format!("{other:?}")),
            }
        })
        .await
    }

    /// Scrapes a host that runs with `--insecure-diagnostics`.
    pub async fn metrics(&self) -> Metrics {
        let (status, text) = self.get("/metrics", None).await;
        assert_eq!(status, 200, "{text}");
        let lines = text.lines().filter(|line| !line.starts_with('#'));
        let series = lines.map(|line| {
            let (series, value) = line.rsplit_once(' ').expect("a series and its value");
            (series.into(), value.parse().expect("a number"))
        });
        Metrics(series.collect())
    }

    pub async fn wait_metrics(&self, what: &str, check: impl Fn(&Metrics) -> bool) -> Metrics {
        eventually(what, async || match self.metrics().await {
            metrics if check(&metrics) => Ok(metrics),
            metrics => Err(format!("{metrics:#?}")),
        })
        .await
    }
}

/// Values by series, such as `name{label="value"}`.
#[derive(Debug)]
pub struct Metrics(pub BTreeMap<String, f64>);

impl Metrics {
    /// The sum of the series with this name and these labels, or `None` if there are none.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let matching = self.0.iter().filter(|(series, _)| {
            let mut parts = series.split(['{', ',', '}']);
            let has = |(label, value): &(&str, &str)| {
                series
                    .split(['{', ',', '}'])
                    .any(|part| part == format!("{label}={value:?}"))
            };
            parts.next() == Some(name) && labels.iter().all(has)
        });
        matching.map(|(_, &value)| value).reduce(|a, b| a + b)
    }

    pub fn mentions(&self, text: &str) -> bool {
        self.0.keys().any(|series| series.contains(text))
    }
}
