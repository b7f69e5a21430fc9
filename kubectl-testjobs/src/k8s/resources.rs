//! The verbs of the API, on the four resources that the plugin uses. All repeat what may pass.

use http::{Method, Request, header};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ApiError, Cluster};

/// Bounds the memory that a list takes.
const PAGE: &str = "500";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Jobs,
    Pods,
    ConfigMaps,
    Events,
}

#[derive(Deserialize)]
struct Page<T> {
    items: Vec<T>,
    metadata: kube::core::ListMeta,
}

impl Cluster {
    /// `name` is empty for the collection, and may end in a subresource.
    pub fn url(&self, resource: Resource, name: &str, query: &[(&str, &str)]) -> String {
        let (api, plural) = match resource {
            Resource::Jobs => ("apis/batch/v1", "jobs"),
            Resource::Pods => ("api/v1", "pods"),
            Resource::ConfigMaps => ("api/v1", "configmaps"),
            Resource::Events => ("api/v1", "events"),
        };
        let scope = if self.namespace().is_empty() { "" } else { "namespaces" };
        let parts = [api, scope, self.namespace(), plural, name];
        let path = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/");
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        format!("/{path}{}{query}", if query.is_empty() { "" } else { "?" })
    }

    /// Sends JSON once.
    pub async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        url: &str,
        body: &impl Serialize,
    ) -> Result<T, ApiError> {
        let kind = if method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let body = serde_json::to_vec(body).map_err(invalid)?;
        let request = Request::builder()
            .method(method)
            .uri(url)
            .header(header::CONTENT_TYPE, kind)
            .body(body);
        self.call(request.map_err(invalid)?).await
    }

    pub async fn fetch<T: DeserializeOwned>(&self, url: &str) -> Result<T, ApiError> {
        self.persist(|| async { self.call(get(url)?).await }).await
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        resource: Resource,
        name: &str,
    ) -> Result<Option<T>, ApiError> {
        unless_missing(self.fetch(&self.url(resource, name, &[])).await)
    }

    /// Keeps only what `keep` makes of each object.
    pub async fn list<T: DeserializeOwned, U>(
        &self,
        resource: Resource,
        query: &[(&str, &str)],
        keep: impl Fn(T) -> Option<U>,
    ) -> Result<Vec<U>, ApiError> {
        // From the first page each time, since a later page's token may have expired.
        self.persist(|| async {
            let (mut kept, mut next) = (Vec::new(), String::new());
            loop {
                let url = self.url(
                    resource,
                    "",
                    &[query, &[("limit", PAGE), ("continue", &next)]].concat(),
                );
                let page: Page<T> = self.call(get(&url)?).await?;
                kept.extend(page.items.into_iter().filter_map(&keep));
                next = page.metadata.continue_.unwrap_or_default();
                if next.is_empty() {
                    return Ok(kept);
                }
            }
        })
        .await
    }

    /// Returns the object of that name, whether this call made it or something earlier did.
    pub async fn create<T: DeserializeOwned>(
        &self,
        resource: Resource,
        object: &Value,
    ) -> Result<T, ApiError> {
        let url = self.url(resource, "", &[]);
        match self.persist(|| self.post(&url, object)).await {
            // At full quota, the answer to a repeated create is 403 and not 409.
            Err(error) if error.is_already_exists() || error.is_quota() => {
                self.get(resource, name_of(object)).await?.ok_or(error)
            }
            result => result,
        }
    }

    /// Has the server check an object, and returns it as it would be stored.
    pub async fn dry_run(&self, resource: Resource, object: &Value) -> Result<Value, ApiError> {
        let url = self.url(resource, "", &[("dryRun", "All")]);
        self.persist(|| self.post(&url, object)).await
    }

    /// Creates once. Creates that race for a quota can get a `Conflict`, which is worth repeating.
    pub async fn post<T: DeserializeOwned>(
        &self,
        url: &str,
        object: &Value,
    ) -> Result<T, ApiError> {
        self.send(Method::POST, url, object).await.map_err(|error| match error {
            ApiError::Status { message, reason, .. } if error.is_conflict() => {
                ApiError::Status { code: http::StatusCode::TOO_MANY_REQUESTS, reason, message }
            }
            error => error,
        })
    }

    /// Whether the object exists.
    pub async fn patch(
        &self,
        resource: Resource,
        name: &str,
        patch: &Value,
    ) -> Result<bool, ApiError> {
        let url = self.url(resource, name, &[]);
        let patched = self.persist(|| self.send::<IgnoredAny>(Method::PATCH, &url, patch)).await;
        Ok(unless_missing(patched)?.is_some())
    }

    /// Deletes an object with all that it owns: by default, a Job's pods would stay. `options` is
    /// more of `DeleteOptions`. An object that is gone, or fails a precondition, gives `false`.
    pub async fn delete(
        &self,
        resource: Resource,
        name: &str,
        mut options: Value,
    ) -> Result<bool, ApiError> {
        assert!(!name.is_empty(), "with no name, this would delete the whole collection");
        options["propagationPolicy"] = json!("Background");
        let url = self.url(resource, name, &[]);
        match self.persist(|| self.send::<IgnoredAny>(Method::DELETE, &url, &options)).await {
            Err(error) if error.is_conflict() => Ok(false),
            deleted => Ok(unless_missing(deleted)?.is_some()),
        }
    }
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub fn get(url: &str) -> Result<Request<Vec<u8>>, ApiError> {
    Request::get(url).body(Vec::new()).map_err(invalid)
}

fn invalid(error: impl std::error::Error) -> ApiError {
    ApiError::Invalid(error.to_string())
}

fn unless_missing<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        result => result.map(Some),
    }
}
