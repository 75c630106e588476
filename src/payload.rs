//! A value as one word of text, to pass through command lines and a launcher's output.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;
use serde::de::DeserializeOwned;

const MOST_BYTES: u64 = 16 << 20;

pub(crate) fn encode(value: &impl Serialize) -> String {
    let json = serde_json::to_vec(value).unwrap_or_default();
    let mut packed = Vec::new();
    let _ = flate2::read::ZlibEncoder::new(json.as_slice(), flate2::Compression::fast())
        .read_to_end(&mut packed);
    URL_SAFE_NO_PAD.encode(packed)
}

pub(crate) fn decode<T: DeserializeOwned>(word: &str) -> Option<T> {
    let packed = URL_SAFE_NO_PAD.decode(word).ok()?;
    let mut json = Vec::new();
    flate2::read::ZlibDecoder::new(packed.as_slice())
        .take(MOST_BYTES)
        .read_to_end(&mut json)
        .ok()?;
    serde_json::from_slice(&json).ok()
}
