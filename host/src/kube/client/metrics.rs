//! Requests to API servers, under the name that client-go gives them.

use std::collections::HashMap;

use http::Method;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::ConstCounter;

use crate::util::Scrape;
use crate::util::metrics::Source;

#[derive(Default)]
pub struct RequestMetrics(Mutex<HashMap<(Method, Option<u16>), u64>>);

impl RequestMetrics {
    pub fn count(&self, method: Method, status: Option<u16>) {
        *self.0.lock().entry((method, status)).or_default() += 1;
    }
}

impl Source for RequestMetrics {
    fn report(&self, scrape: &mut Scrape) {
        for ((method, status), &count) in self.0.lock().iter() {
            let code = status.map_or("<error>".into(), |status| status.to_string());
            let name = "rest_client_requests";
            let help = "Requests to API servers.";
            let labels = [("code", code.as_str()), ("method", method.as_str())];
            scrape.add(name, help, &labels, ConstCounter::new(count));
        }
    }
}
