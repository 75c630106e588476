//! Finds a pattern's fixed text, at a small part of the cost of parsing it.

/// For each alternative of a pattern, its longest fixed text outside any group, which may be empty.
pub(crate) fn longest_literals(pattern: &str) -> Vec<String> {
    let (mut alternatives, mut best, mut run) = (Vec::new(), String::new(), String::new());
    let (mut groups, mut classes) = (0, 0);
    let mut rest = pattern.chars().peekable();
    while let Some(c) = rest.next() {
        let outside = groups == 0 && classes == 0;
        let mut literal = None;
        match c {
            '\\' => match rest.next() {
                Some('x' | 'u' | 'U' | 'p' | 'P') if outside => return vec![String::new()],
                escaped => literal = escaped.filter(|c| !c.is_alphanumeric() && !"<>".contains(*c)),
            },
            '[' => {
                classes += 1;
                rest.next_if_eq(&'^');
                rest.next_if_eq(&']');
            }
            ']' if classes > 0 => classes -= 1,
            _ if classes > 0 => {}
            '(' => {
                groups += 1;
                let flags = rest
                    .clone()
                    .skip(1)
                    .take_while(|c| c.is_alphabetic() || *c == '-');
                if rest.peek() == Some(&'?') && flags.take(8).any(|flag| flag == 'x') {
                    return vec![String::new()];
                }
            }
            ')' => groups -= 1,
            '?' | '*' => drop(run.pop()),
            '{' => {
                run.pop();
                rest.find(|&c| c == '}');
            }
            '.' | '^' | '$' | '+' | '|' => {}
            _ => literal = Some(c),
        }
        match literal.filter(|c| outside && c.is_ascii()) {
            Some(c) => run.push(c),
            None if run.len() > best.len() => best = std::mem::take(&mut run),
            None => run.clear(),
        }
        if c == '|' && outside {
            alternatives.push(std::mem::take(&mut best));
        }
    }
    alternatives.push(if run.len() > best.len() { run } else { best });
    alternatives
}

#[cfg(test)]
mod tests {
    #[test]
    fn optional_parts_groups_and_classes_are_not_fixed() {
        let literals = super::longest_literals(r"(?:a|b) no slots? \d+|x[]|(]init\(\)");
        assert_eq!(literals, [" no slot", "init()"]);
    }
}
