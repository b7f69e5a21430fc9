//! A request, in the API server's own terms.

use http::{Method, Uri};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub verb: Verb,
    /// Such as `jobs` or `pods/log`. For a request that names no resource, this is the whole path.
    pub resource: String,
    /// The name of the object in the path. A create has no name there.
    pub name: Option<String>,
    query: String,
}

impl Call {
    pub(super) fn new(method: &Method, uri: &Uri) -> Self {
        let segments: Vec<_> = uri.path().split('/').skip(1).collect();
        let below_version = match segments.as_slice() {
            ["api", _, rest @ ..] | ["apis", _, _, rest @ ..] => rest,
            _ => &[],
        };
        let below_namespace = match below_version {
            ["namespaces", _, rest @ ..] if !rest.is_empty() => rest,
            rest => rest,
        };
        let (resource, name) = match *below_namespace {
            [] => (uri.path().to_owned(), None),
            [resource] => (resource.to_owned(), None),
            [resource, name] => (resource.to_owned(), Some(name.to_owned())),
            [resource, name, part, ..] => (format!("{resource}/{part}"), Some(name.to_owned())),
        };
        let mut call = Self {
            verb: Verb::Get,
            resource,
            name,
            query: uri.query().unwrap_or_default().to_owned(),
        };
        let collection = below_namespace.len() == 1;
        call.verb = match *method {
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::PATCH => Verb::Patch,
            Method::DELETE if collection => Verb::DeleteCollection,
            Method::DELETE => Verb::Delete,
            _ if matches!(call.parameter("watch"), Some("true" | "1")) => Verb::Watch,
            _ if collection => Verb::List,
            _ => Verb::Get,
        };
        call
    }

    /// Whether the request applies `verb` to `resource`, and is not a dry run.
    pub fn is(&self, verb: Verb, resource: &str) -> bool {
        self.verb == verb && self.resource == resource && self.parameter("dryRun").is_none()
    }

    /// A query parameter, still percent-encoded.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_are_named_as_rbac_names_them() {
        for (method, uri, verb, resource) in [
            (Method::GET, "/version", Verb::Get, "/version"),
            (Method::GET, "/api/v1/namespaces/ci", Verb::Get, "namespaces"),
            (Method::GET, "/api/v1/pods?limit=5", Verb::List, "pods"),
            (Method::GET, "/apis/batch/v1/namespaces/ci/jobs?&watch=true", Verb::Watch, "jobs"),
            (Method::GET, "/api/v1/namespaces/ci/pods/a/log?follow=true", Verb::Get, "pods/log"),
            (Method::POST, "/apis/batch/v1/namespaces/ci/jobs", Verb::Create, "jobs"),
            (Method::DELETE, "/apis/batch/v1/namespaces/ci/jobs", Verb::DeleteCollection, "jobs"),
            (Method::DELETE, "/apis/batch/v1/namespaces/ci/jobs/a", Verb::Delete, "jobs"),
        ] {
            let call = Call::new(&method, &uri.parse().unwrap());
            assert_eq!((call.verb, call.resource.as_str()), (verb, resource), "{method} {uri}");
        }
    }
}
