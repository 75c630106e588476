//! Version numbers as MPI stacks write them: `1.13`, `4.1.7rc1`, `22.05.8`.

/// A version, ordered by its numbers. A pre-release comes before its release.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version {
    numbers: [u32; 4],
    released: bool,
}

impl Version {
    /// Reads the version at the start of `text`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.trim().trim_start_matches('v');
        let suffix = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let parts = text.strip_suffix(suffix)?.trim_end_matches('.').split('.');
        let mut numbers = [0; 4];
        for (slot, part) in numbers.iter_mut().zip(parts) {
            *slot = part.parse().ok()?;
        }
        let released = !["rc", "a", "b"].iter().any(|tag| suffix.starts_with(tag));
        Some(Self { numbers, released })
    }

    /// The first number.
    pub(crate) fn major(self) -> u32 {
        self.numbers[0]
    }

    /// Whether this is within a range such as `>=3.0, <5`, or `None` if the range is malformed.
    ///
    /// A pre-release counts as its release unless the bound is itself a pre-release.
    pub(crate) fn within(self, range: &str) -> Option<bool> {
        range.split(',').try_fold(true, |all, bound| {
            let bound = bound.trim();
            let digits = bound.find(|c: char| c.is_ascii_digit())?;
            let (operator, limit) = bound.split_at(digits);
            let limit = Self::parse(limit)?;
            let this = Self {
                released: self.released || limit.released,
                ..self
            };
            let holds = match operator.trim() {
                ">=" => this >= limit,
                ">" => this > limit,
                "<=" => this <= limit,
                "<" => this < limit,
                "=" | "==" | "" => this == limit,
                "!=" => this != limit,
                _ => return None,
            };
            Some(all && holds)
        })
    }
}

/// Whether `version` is known and within `range`.
pub(crate) fn version_in(version: Option<&str>, range: &str) -> bool {
    let version = version.and_then(Version::parse);
    version.and_then(|version| version.within(range)) == Some(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges() {
        assert!(version_in(Some("1.13"), ">=1.9, <1.21"));
        assert!(version_in(Some("22.05.8"), ">=22.5"));
        assert!(version_in(Some("3.0.0rc1"), ">=3.0, <5"));
        assert!(!version_in(Some("5.0.0rc2"), ">=3.0, <5"));
        assert!(!version_in(Some("3.0.0"), "=3.0.0rc1"));
        assert!(!version_in(None, ">=0"));
        assert_eq!(Version::parse("1").unwrap().within("~1"), None);
        assert_eq!(Version::parse("unknown"), None);
    }
}
