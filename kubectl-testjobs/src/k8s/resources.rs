//! The API's verbs, on the resources that the plugin uses. They retry after transient errors unless
//! noted.

use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{
    ConfigMap, Event, LimitRange, Namespace, Pod, ResourceQuota, Secret,
};
use kube::Resource as _;
use kube::api::{
    DeleteParams, GetParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions,
    PropagationPolicy,
};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::{ApiError, Cluster};

/// The page size, which bounds the memory that a list takes.
const PAGE: u32 = 500;

type Request = http::Request<Vec<u8>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Jobs,
    Pods,
    ConfigMaps,
    Secrets,
    Events,
    Quotas,
    LimitRanges,
    Namespaces,
    AccessReviews,
}

#[derive(Deserialize)]
struct Page<T> {
    /// An empty metadata-only list has null here.
    items: Option<Vec<T>>,
    metadata: kube::core::ListMeta,
}

impl Cluster {
    pub(super) fn requests(&self, resource: Resource) -> kube::core::Request {
        let namespace = Some(self.namespace()).filter(|it| !it.is_empty());
        kube::core::Request::new(match resource {
            Resource::Jobs => Job::url_path(&(), namespace),
            Resource::Pods => Pod::url_path(&(), namespace),
            Resource::ConfigMaps => ConfigMap::url_path(&(), namespace),
            Resource::Secrets => Secret::url_path(&(), namespace),
            Resource::Events => Event::url_path(&(), namespace),
            Resource::Quotas => ResourceQuota::url_path(&(), namespace),
            Resource::LimitRanges => LimitRange::url_path(&(), namespace),
            Resource::Namespaces => Namespace::url_path(&(), None),
            Resource::AccessReviews => SelfSubjectAccessReview::url_path(&(), None),
        })
    }

    async fn send<T: DeserializeOwned>(&self, request: Request) -> Result<T, ApiError> {
        self.persist(|| self.call(request.clone())).await
    }

    /// Reads a path that is not a resource, such as `/version`.
    pub async fn fetch<T: DeserializeOwned>(&self, path: &'static str) -> Result<T, ApiError> {
        let mut request = Request::default();
        *request.uri_mut() = http::Uri::from_static(path);
        self.send(request).await
    }

    /// Whether the API server answers before this client's retry deadline.
    pub async fn is_up(&self) -> bool {
        self.fetch::<serde::de::IgnoredAny>("/version").await.is_ok()
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        resource: Resource,
        name: &str,
    ) -> Result<Option<T>, ApiError> {
        match self.requests(resource).get(name, &GetParams::default()) {
            // No object can have such a name.
            Err(kube::core::request::Error::Validation(_)) => Ok(None),
            request => unless_missing(self.send(request?).await),
        }
    }

    /// Lists objects page by page, and keeps only what `keep` returns for each object.
    pub async fn list<T: DeserializeOwned, U>(
        &self,
        resource: Resource,
        filter: &ListParams,
        keep: impl Fn(T) -> Option<U>,
    ) -> Result<Vec<U>, ApiError> {
        // A retry starts again from the first page, since a later page's token may have expired.
        self.persist(|| async {
            let (mut kept, mut params) = (Vec::new(), filter.clone().limit(PAGE));
            loop {
                let page: Page<T> = self.call(self.requests(resource).list(&params)?).await?;
                kept.extend(page.items.into_iter().flatten().filter_map(&keep));
                params.continue_token = page.metadata.continue_.filter(|it| !it.is_empty());
                if params.continue_token.is_none() {
                    return Ok(kept);
                }
            }
        })
        .await
    }

    /// Lists only the metadata, in one request. This suits objects that are few but large.
    pub async fn list_metadata(
        &self,
        resource: Resource,
        filter: &ListParams,
    ) -> Result<Vec<ObjectMeta>, ApiError> {
        #[derive(Deserialize)]
        struct Item {
            metadata: ObjectMeta,
        }
        let page: Page<Item> = self.send(self.requests(resource).list_metadata(filter)?).await?;
        Ok(page.items.unwrap_or_default().into_iter().map(|item| item.metadata).collect())
    }

    /// Creates the object, or returns the existing object of that name.
    pub async fn create<T: DeserializeOwned>(
        &self,
        resource: Resource,
        object: &Value,
    ) -> Result<T, ApiError> {
        match self.persist(|| self.post(resource, object, false)).await {
            // When the quota is full, creating an object that exists gives 403 and not 409.
            Err(error) if error.is_already_exists() || error.is_quota() => {
                self.get(resource, name_of(object)).await?.ok_or(error)
            }
            result => result,
        }
    }

    /// Has the server check an object, and returns it as it would be stored.
    pub async fn dry_run(&self, resource: Resource, object: &Value) -> Result<Value, ApiError> {
        self.persist(|| self.post(resource, object, true)).await
    }

    /// Builds the request that creates an object.
    pub fn creation(
        &self,
        resource: Resource,
        object: &Value,
        dry_run: bool,
    ) -> Result<Request, ApiError> {
        let params = PostParams { dry_run, ..PostParams::default() };
        Ok(self.requests(resource).create(&params, object.to_string().into_bytes())?)
    }

    /// Tries once to create an object. Requests that race for a quota can get a `Conflict`, which
    /// is turned into a transient error so that callers retry.
    pub async fn post<T: DeserializeOwned>(
        &self,
        resource: Resource,
        object: &Value,
        dry_run: bool,
    ) -> Result<T, ApiError> {
        self.call(self.creation(resource, object, dry_run)?).await.map_err(|error| match error {
            ApiError::Status { message, reason, .. } if error.is_conflict() => {
                ApiError::Status { code: http::StatusCode::TOO_MANY_REQUESTS, reason, message }
            }
            error => error,
        })
    }

    /// Replaces an object. Fails with a conflict unless the stored object still has the given
    /// `resourceVersion`.
    pub async fn update<T: DeserializeOwned>(
        &self,
        resource: Resource,
        object: &Value,
    ) -> Result<T, ApiError> {
        let body = object.to_string().into_bytes();
        self.send(self.requests(resource).replace(name_of(object), &PostParams::default(), body)?)
            .await
    }

    /// Applies a merge patch, and returns whether the object exists.
    pub async fn patch(
        &self,
        resource: Resource,
        name: &str,
        patch: &Value,
    ) -> Result<bool, ApiError> {
        let request =
            self.requests(resource).patch(name, &PatchParams::default(), &Patch::Merge(patch))?;
        Ok(unless_missing(self.send::<IgnoredAny>(request).await)?.is_some())
    }

    /// Deletes an object and everything that it owns; by default, a Job's pods would stay. Returns
    /// `false` if the object is already gone, or fails a precondition.
    pub async fn delete(
        &self,
        resource: Resource,
        name: &str,
        mut params: DeleteParams,
    ) -> Result<bool, ApiError> {
        params.propagation_policy = Some(PropagationPolicy::Background);
        match self.send::<IgnoredAny>(self.requests(resource).delete(name, &params)?).await {
            Err(error) if error.is_conflict() => Ok(false),
            deleted => Ok(unless_missing(deleted)?.is_some()),
        }
    }
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub fn by_label(selector: &str) -> ListParams {
    ListParams::default().labels(selector)
}

pub fn by_field(selector: &str) -> ListParams {
    ListParams::default().fields(selector)
}

/// Delete preconditions that spare a newer object of the same name and, given a version, an object
/// that has changed since that version.
pub fn if_still(uid: Option<String>, resource_version: Option<String>) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { resource_version, uid })
}

fn unless_missing<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        result => result.map(Some),
    }
}
