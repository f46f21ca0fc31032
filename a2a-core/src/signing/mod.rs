//! JSON Web Signatures over agent cards (§8.4), and the public keys that check them and tokens.

mod forms;
mod jws;
mod key_files;
mod key_set;
mod old_fields;
mod schema;
mod signer;
mod verifier;

pub use jws::SignatureError;
pub use key_set::KeySet;
pub use signer::CardSigner;
