//! The patterns of `diff --send`, which name the HTTP requests that a dry run may send.

use std::str::FromStr;

/// A method and a URL, in which `*` stands for any text.
#[derive(Clone, Debug)]
pub struct RequestPattern(String);

impl FromStr for RequestPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_whitespace().collect::<Vec<_>>()[..] {
            [method, url] if !method.contains(':') => {
                Ok(Self(format!("{} {url}", method.to_ascii_uppercase())))
            }
            _ => Err("expected a method and a URL, such as 'GET https://example.com/api/*'"),
        }
    }
}

impl RequestPattern {
    /// `line` comes from [`HttpRequest::line`](crate::sandbox::call::HttpRequest::line).
    pub fn matches(&self, line: &str) -> bool {
        let Some((start, rest)) = self.0.split_once('*') else {
            return self.0 == line;
        };
        let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
        let rest = line.strip_prefix(start);
        let Some(inner) = rest.and_then(|rest| rest.strip_suffix(end)) else {
            return false;
        };
        let mut parts = middle.split('*');
        let rest = parts.try_fold(inner, |rest, part| Some(rest.split_once(part)?.1));
        rest.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_the_whole_request() {
        let line = "GET https://a.example/api?command=listVMs&id=1";
        for (pattern, expected) in [
            ("get  *", true),
            ("* https://a.example/*command=list*", true),
            (line, true),
            ("POST *", false),
            ("GET https://a.example/api", false),
            ("GET *id=*command=*", false),
            ("GET *id=1*1", false),
        ] {
            let parsed: RequestPattern = pattern.parse().unwrap();
            assert_eq!(parsed.matches(line), expected, "{pattern}");
        }
        assert!("https://a.example".parse::<RequestPattern>().is_err());
    }
}
