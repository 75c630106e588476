//! What a saved report may hold. Together the limits bound the memory and the time of opening one.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::case::ranges::{host_count, number_count};
use crate::case::{Case, NodeGroup, Texts};

pub(super) const MOST_BYTES: u64 = 128 << 20;
/// In all lists of hosts together, with their ranges expanded.
pub(super) const MOST_HOSTS: u64 = 1_000_000;
/// The same for lists of ranks and of CPUs.
const MOST_NUMBERS: u64 = 10_000_000;
const MOST_DEPTH: u64 = 32;
const MOST_VALUES: u64 = 5_000_000;
const MOST_RECORDS_IN_ALL: u64 = 1_000_000;
/// The records in one list, and the fields in one object. Diagnosis compares some with each other.
const MOST_RECORDS: u64 = 4_000;
/// The same for the lines of output.
const MOST_LINES: u64 = 50_000;
const MOST_OUTPUT_BYTES: u64 = 32 << 20;
/// Linux allows a command line half of this.
const LONGEST_TEXT: u64 = 4 << 20;

/// Says which limit a JSON text is past, if any. It builds nothing, and stops at the first.
pub(super) fn exceeded(json: &str) -> Option<String> {
    let mut totals = Totals::default();
    let walk = Walk {
        totals: &mut totals,
        key: "",
        depth: 0,
    };
    // Errors of syntax are the parser's to report.
    let _ = walk.deserialize(&mut serde_json::Deserializer::from_str(json));
    totals.exceeded
}

/// Says which limit a case is past once its ranges are expanded, if any.
pub(super) fn exceeded_by_ranges(case: &mut Case) -> Option<String> {
    let (mut hosts, mut numbers, mut output) = (0_u64, 0, 0);
    case.visit("", &mut |field, text| {
        if field.ends_with("hosts") || field.ends_with("host") {
            hosts = hosts.saturating_add(host_count(text));
        } else if field.ends_with("ranks") || field.ends_with("cpus") {
            numbers += number_count(text);
        } else if field == "Line.text" {
            output += text.len() as u64;
        }
    });
    // Each group of nodes is compared with the first, so a small one costs as much as a large one.
    let sizes = case.nodes.iter_mut().map(|NodeGroup { node, .. }| {
        let mut bytes = 0;
        node.visit("", &mut |_, text| bytes += text.len() as u64 + 24);
        bytes
    });
    let compared = sizes.max().unwrap_or(0) * case.nodes.len() as u64;
    let totals = [
        (
            compared,
            MOST_BYTES,
            "bytes of nodes, with each group counted as the largest",
        ),
        (hosts, MOST_HOSTS, "host names"),
        (numbers, MOST_NUMBERS, "numbers of ranks and CPUs"),
        (output, MOST_OUTPUT_BYTES, "bytes of output"),
    ];
    let (_, most, what) = totals.into_iter().find(|(count, most, _)| count > most)?;
    Some(format!("{most} {what}"))
}

#[derive(Default)]
struct Totals {
    values: u64,
    records: u64,
    exceeded: Option<String>,
}

/// Counts one value and all within it. It gives whether the value is a record: an object or a list.
struct Walk<'a> {
    totals: &'a mut Totals,
    /// The field that holds the value, or the list that it is in.
    key: &'a str,
    depth: u64,
}

impl Walk<'_> {
    fn check<E: de::Error>(&mut self, count: u64, most: u64, what: &str) -> Result<(), E> {
        if count <= most {
            return Ok(());
        }
        self.totals.exceeded = Some(format!("{most} {what}"));
        Err(E::custom("past a limit"))
    }
    fn inner<'a>(&'a mut self, key: &'a str) -> Walk<'a> {
        Walk {
            totals: self.totals,
            key,
            depth: self.depth + 1,
        }
    }
}

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(mut self, json: D) -> Result<bool, D::Error> {
        self.totals.values += 1;
        self.check(self.totals.values, MOST_VALUES, "values")?;
        self.check(self.depth, MOST_DEPTH, "levels of nesting")?;
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = bool;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any JSON value")
    }

    fn visit_unit<E>(self) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_bool<E>(self, _: bool) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_i64<E>(self, _: i64) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_f64<E>(self, _: f64) -> Result<bool, E> {
        Ok(false)
    }

    fn visit_u64<E: de::Error>(mut self, number: u64) -> Result<bool, E> {
        if self.key == "count" {
            self.check(number, MOST_NUMBERS, "ranks or nodes in one group")?;
        }
        Ok(false)
    }

    fn visit_str<E: de::Error>(mut self, text: &str) -> Result<bool, E> {
        self.check(text.len() as u64, LONGEST_TEXT, "bytes in one text")?;
        Ok(false)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<bool, A::Error> {
        let (key, mut records) = (self.key, 0);
        let (most, what) = match key {
            "lines" => (MOST_LINES, "lines of output"),
            _ => (MOST_RECORDS, "records in one list"),
        };
        while let Some(is_record) = list.next_element_seed(self.inner(key))? {
            records += u64::from(is_record);
            self.totals.records += u64::from(is_record);
            self.check(self.totals.records, MOST_RECORDS_IN_ALL, "records")?;
            self.check(records, most, what)?;
        }
        Ok(true)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<bool, A::Error> {
        let mut fields = 0;
        while let Some(key) = object.next_key::<String>()? {
            fields += 1;
            self.check(fields, MOST_RECORDS, "fields in one object")?;
            object.next_value_seed(self.inner(&key))?;
        }
        Ok(true)
    }
}
