//! A quick test of whether a text may hold a phrase.

/// A hash set of a text's runs of four bytes. Case and the kind of white space are ignored.
pub(crate) struct Ngrams {
    bits: Vec<u64>,
}

impl Ngrams {
    pub(crate) fn new(texts: &[&str]) -> Self {
        let length = texts.iter().map(|text| text.len()).max().unwrap_or(0);
        let words = (length / 4).clamp(1 << 8, 1 << 16).next_power_of_two();
        let mut bits = vec![0; words];
        for text in texts {
            hashes(text).for_each(|hash| bits[(hash >> 6) & (words - 1)] |= 1 << (hash & 63));
        }
        Self { bits }
    }

    /// False only if the phrase is not in the text.
    pub(crate) fn may_hold(&self, phrase: &str) -> bool {
        let last = self.bits.len() - 1;
        hashes(phrase).all(|hash| self.bits[(hash >> 6) & last] & (1 << (hash & 63)) != 0)
    }
}

fn hashes(text: &str) -> impl Iterator<Item = usize> {
    let mut window = 0u32;
    let hashes = text.bytes().map(move |byte| {
        window = window << 8 | u32::from(byte.max(b' ') | 0x20);
        (u64::from(window).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize
    });
    hashes.skip(3)
}

#[cfg(test)]
mod tests {
    #[test]
    fn case_and_line_breaks_do_not_matter() {
        let ngrams = super::Ngrams::new(&["no\nSLOTS"]);
        assert!(ngrams.may_hold("no slots") && !ngrams.may_hold("no slots here"));
    }
}
