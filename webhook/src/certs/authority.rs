//! The certificate authority (CA) that all replicas share, and its rotation. This module does no
//! I/O.
//!
//! A new CA first joins the outgoing CA in the `caBundle`. Replicas change their certificates only
//! after every API server has had time to see the new bundle. The outgoing CA is dropped last.

use std::time::SystemTime;

use anyhow::{Context, ensure};
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use serde::{Deserialize, Serialize};

use super::Identity;

const VERSION: u32 = 1;

const LIFETIME: SignedDuration = SignedDuration::from_hours(365 * 24);
const RENEW_BEFORE: SignedDuration = SignedDuration::from_hours(120 * 24);

/// The time from a new CA's creation until the replicas switch to certificates signed by the new
/// CA.
const HANDOVER: SignedDuration = SignedDuration::from_secs(20);

/// How long a CA stays trusted after its Secret was deleted. The time is short because the key may
/// have leaked.
const REVOCATION: SignedDuration = SignedDuration::from_secs(60);

/// Certificates are valid from this long before their creation, for API servers whose clocks are
/// behind.
const BACKDATE: SignedDuration = SignedDuration::from_hours(1);

/// The CA, as stored in the Secret.
#[derive(Serialize, Deserialize)]
pub struct Authority {
    version: u32,
    certificate: String,
    key: String,
    created: Timestamp,
    expires: Timestamp,
    outgoing: Option<Outgoing>,
}

/// Earlier CAs that may have signed the certificates that replicas are still serving.
#[derive(Serialize, Deserialize)]
struct Outgoing {
    certificates: String,
    until: Timestamp,
}

impl Authority {
    /// Creates the first CA of a new Secret. `trusted` is the bundle that the API server trusts
    /// now, which stays trusted for a short time.
    pub fn first(trusted: &str, now: Timestamp) -> anyhow::Result<Self> {
        let outgoing = Outgoing { certificates: trusted.to_owned(), until: now + REVOCATION };
        Self::generate((!trusted.is_empty()).then_some(outgoing), now)
    }

    fn generate(outgoing: Option<Outgoing>, now: Timestamp) -> anyhow::Result<Self> {
        let expires = now + LIFETIME;
        let mut params = valid_between(now, expires);
        params.distinguished_name.push(DnType::CommonName, format!("testjobs CA {now}"));
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate()?;
        let certificate = params.self_signed(&key)?.pem();
        let key = key.serialize_pem();
        Ok(Self { version: VERSION, certificate, key, created: now, expires, outgoing })
    }

    pub fn decode(json: &[u8]) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        // The parser's error is dropped, because its message could quote the key.
        const DAMAGED: &str = "it is damaged; delete it to get a new CA";
        let Versioned { version } = serde_json::from_slice(json).ok().context(DAMAGED)?;
        ensure!(
            version == VERSION,
            "its format, version {version}, is that of a newer release: upgrade the webhook"
        );
        serde_json::from_slice(json).ok().context(DAMAGED)
    }

    pub fn certificate(&self) -> &str {
        &self.certificate
    }

    /// The CA certificates that the API server should trust.
    pub fn bundle(&self) -> String {
        let outgoing = self.outgoing.as_ref().map_or("", |outgoing| &outgoing.certificates);
        format!("{}{outgoing}", self.certificate)
    }

    /// The state to store next, if it is time to renew the CA or to drop the outgoing CA.
    pub fn successor(&self, now: Timestamp) -> anyhow::Result<Option<Self>> {
        if now >= self.expires - RENEW_BEFORE {
            let outgoing = Outgoing { certificates: self.certificate.clone(), until: self.expires };
            return Self::generate(Some(outgoing), now).map(Some);
        }
        let over = self.outgoing.as_ref().is_some_and(|outgoing| now >= outgoing.until);
        Ok(over.then(|| Self {
            certificate: self.certificate.clone(),
            key: self.key.clone(),
            outgoing: None,
            ..*self
        }))
    }

    /// Whether a replica should keep serving a certificate that the CA `issuer` signed.
    pub fn keeps_certificate_from(&self, issuer: &str, now: Timestamp) -> bool {
        issuer == self.certificate
            || self.outgoing.as_ref().is_some_and(|outgoing| {
                let overlap = outgoing.until.duration_since(self.created);
                outgoing.certificates.contains(issuer)
                    && now < self.created + HANDOVER.min(overlap / 2)
            })
    }

    /// Issues a serving certificate that lasts as long as this CA. The certificate's key never
    /// leaves the process.
    pub(super) fn issue(&self, host: &str, now: Timestamp) -> anyhow::Result<Identity> {
        let issuer = Issuer::from_ca_cert_pem(&self.certificate, KeyPair::from_pem(&self.key)?)?;
        let mut params = valid_between(now, self.expires);
        params.distinguished_name.push(DnType::CommonName, "testjobs-webhook");
        params.subject_alt_names = vec![rcgen::SanType::DnsName(host.try_into()?)];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Identity::new(vec![params.signed_by(&key, &issuer)?.into()], key.into())
    }
}

fn valid_between(now: Timestamp, expires: Timestamp) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.not_before = SystemTime::from(now - BACKDATE).into();
    params.not_after = SystemTime::from(expires).into();
    params
}

#[cfg(test)]
mod tests {
    use rustls::client::danger::ServerCertVerifier;
    use rustls::pki_types::pem::PemObject;
    use rustls::pki_types::{CertificateDer, UnixTime};

    use super::*;

    const HOST: &str = "testjobs-webhook.testjobs-system.svc";
    const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn trusts(bundle: &str, identity: &Identity, now: Timestamp) -> bool {
        let mut roots = rustls::RootCertStore::empty();
        roots
            .add_parsable_certificates(CertificateDer::pem_slice_iter(bundle.as_bytes()).flatten());
        let provider = rustls::crypto::aws_lc_rs::default_provider().into();
        let verifier =
            rustls::client::WebPkiServerVerifier::builder_with_provider(roots.into(), provider)
                .build()
                .unwrap();
        let now = UnixTime::since_unix_epoch(now.as_duration().unsigned_abs());
        let name = HOST.try_into().unwrap();
        verifier.verify_server_cert(&identity.key.cert[0], &[], &name, &[], now).is_ok()
    }

    #[test]
    fn a_replica_is_trusted_through_years_of_renewals_by_a_server_that_lags() {
        let mut ca = Authority::first("", START).unwrap();
        let (mut issuer, mut identity) = (ca.certificate.clone(), ca.issue(HOST, START).unwrap());
        let mut changes = 0;
        for day in 0..1000 {
            let now = START + SignedDuration::from_hours(24 * day);
            let lagging_bundle = ca.bundle();
            ca = ca.successor(now).unwrap().unwrap_or(ca);
            if !ca.keeps_certificate_from(&issuer, now) {
                (issuer, identity) = (ca.certificate.clone(), ca.issue(HOST, now).unwrap());
                changes += 1;
            }
            assert!(trusts(&lagging_bundle, &identity, now), "day {day}");
            assert!(trusts(&ca.bundle(), &identity, now), "day {day}");
            assert!(ca.bundle().matches("BEGIN").count() <= 2);
        }
        assert_eq!(changes, 4);
    }

    #[test]
    fn replicas_leave_the_ca_of_a_deleted_secret_before_it_is_distrusted() {
        let old = Authority::first("", START).unwrap();
        let identity = old.issue(HOST, START).unwrap();
        let new = Authority::first(&old.bundle(), START).unwrap();

        assert!(new.keeps_certificate_from(&old.certificate, START + HANDOVER / 2));
        assert!(!new.keeps_certificate_from(&old.certificate, START + HANDOVER));
        assert!(new.successor(START + HANDOVER * 2).unwrap().is_none());
        assert!(trusts(&new.bundle(), &identity, START));

        let last = new.successor(START + REVOCATION).unwrap().unwrap();
        assert_eq!(last.bundle(), new.certificate);
        assert!(!trusts(&last.bundle(), &identity, START));
    }

    #[test]
    fn replicas_leave_an_expired_or_unknown_ca_at_once() {
        let old = Authority::first("", START).unwrap();
        let late = START + LIFETIME * 2;
        assert!(
            !old.successor(late).unwrap().unwrap().keeps_certificate_from(&old.certificate, late)
        );
        assert!(
            !Authority::first("", START).unwrap().keeps_certificate_from(&old.certificate, START)
        );
    }

    #[test]
    fn a_secret_of_version_1_still_opens() {
        let ca = Authority::decode(include_bytes!("../../tests/fixtures/ca-v1.json")).unwrap();
        assert!(trusts(&ca.bundle(), &ca.issue(HOST, ca.created).unwrap(), ca.created));
        assert_eq!(ca.bundle().matches("BEGIN").count(), 2);
    }

    #[test]
    fn an_unreadable_secret_is_explained_and_not_quoted() {
        let refusal =
            |json: &str| format!("{:#}", Authority::decode(json.as_bytes()).err().unwrap());
        assert!(refusal(r#"{"version": 2}"#).contains("newer release"));
        assert_eq!(
            refusal(r#"{"version": "hunter2"}"#),
            "it is damaged; delete it to get a new CA"
        );
    }
}
