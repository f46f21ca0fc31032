/// The `kid` under which every peer signs.
pub const KEY_ID: &str = "interop";

/// A fresh P-256 key for signing cards, in PEM.
pub struct KeyPair {
    pub private: String,
    pub public: String,
}

impl KeyPair {
    pub fn generate() -> Self {
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        Self { private: key.serialize_pem(), public: key.public_key_pem() }
    }
}
