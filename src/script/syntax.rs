//! A script's syntax tree, with its lists and pipelines grouped as bash groups them.

use std::ops::Range;
use std::rc::Rc;

use tree_sitter::{Node, Parser, Tree};

/// Parsed shell code.
pub(super) struct Source {
    pub(super) text: String,
    pub(super) origin: Origin,
    tree: Tree,
}

/// Where some code comes from.
#[derive(PartialEq)]
pub(super) enum Origin {
    Script,
    /// A sourced file, by the name that the user gave it.
    File(String),
    /// Text without lines of its own, as that of an `eval`.
    Text,
}

/// One node of a tree.
#[derive(Clone, Copy)]
pub(super) struct Syntax<'s> {
    pub(super) source: &'s Rc<Source>,
    node: Node<'s>,
}

/// A simple or compound command with its redirections.
#[derive(Clone)]
pub(super) struct Stage<'s> {
    /// Absent if there are only redirections.
    pub(super) command: Option<Syntax<'s>>,
    pub(super) redirections: Vec<Syntax<'s>>,
}

/// A pipeline in a list of `&&` and `||`.
pub(super) struct Pipeline<'s> {
    /// Whether the status so far must be success or failure for it to run.
    pub(super) runs_after_success: Option<bool>,
    pub(super) negated: bool,
    pub(super) stages: Vec<Stage<'s>>,
}

/// A script's text without a byte order mark, and with plain line breaks.
pub(super) fn normalized(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

impl Source {
    pub(super) fn parse(text: &str, origin: Origin) -> Option<Rc<Self>> {
        let text = normalized(text);
        let mut parser = Parser::new();
        parser
            .set_language(&tree_sitter_bash::LANGUAGE.into())
            .ok()?;
        let text = text + "\n";
        let mut tree = parser.parse(&text, None)?;
        // The parser takes a line of several assignments for a prefix of the next line's command.
        // So it is shown them as one word. The nodes' texts stay the script's.
        let (mut joined, mut spaces) = (text.clone().into_bytes(), Vec::new());
        loop {
            spaces_between_assignments(tree.root_node(), &joined, &mut spaces);
            if spaces.is_empty() {
                break;
            }
            for space in spaces.drain(..) {
                // No word can go on after an array.
                let follows_array = tree
                    .root_node()
                    .descendant_for_byte_range(space.start - 1, space.start)
                    .and_then(|it| it.parent())
                    .is_some_and(|it| it.kind() == "array");
                joined[space.clone()].fill(if follows_array { b' ' } else { b'_' });
                joined[space.start] = if follows_array { b';' } else { b'_' };
            }
            tree = parser.parse(&joined, None)?;
        }
        Some(Rc::new(Self { text, origin, tree }))
    }

    pub(super) fn root<'s>(self: &'s Rc<Self>) -> Syntax<'s> {
        Syntax {
            source: self,
            node: self.tree.root_node(),
        }
    }

    /// The smallest node that holds these bytes.
    pub(super) fn at<'s>(self: &'s Rc<Self>, range: Range<usize>) -> Option<Syntax<'s>> {
        let root = self.root();
        let node = root
            .node
            .named_descendant_for_byte_range(range.start, range.end)?;
        Some(root.with(node))
    }
}

/// Finds the space before each assignment that ends its line and is not the first on it.
fn spaces_between_assignments(root: Node<'_>, text: &[u8], found: &mut Vec<Range<usize>>) {
    let mut pending = vec![root];
    while let Some(node) = pending.pop() {
        let children = Vec::from_iter(node.children(&mut node.walk()));
        let is_assignment = |it: &Node<'_>| it.kind() == "variable_assignment";
        for pair in children
            .windows(2)
            .filter(|pair| pair.iter().all(is_assignment))
        {
            let mut after = text[pair[1].end_byte()..]
                .iter()
                .skip_while(|it| b" \t".contains(it));
            let between = pair[0].end_byte()..pair[1].start_byte();
            let is_statement = node.kind() != "declaration_command";
            if is_statement
                && after.next().is_some_and(|it| b"\n#".contains(it))
                && !between.is_empty()
                && text[between.clone()].iter().all(|it| b" \t".contains(it))
            {
                found.push(between);
            }
        }
        pending.extend(children);
    }
}

impl<'s> Syntax<'s> {
    fn with(self, node: Node<'s>) -> Self {
        Self { node, ..self }
    }

    pub(super) fn kind(self) -> &'static str {
        self.node.kind()
    }

    pub(super) fn range(self) -> Range<usize> {
        self.node.byte_range()
    }

    pub(super) fn text(self) -> &'s str {
        self.source.text.get(self.range()).unwrap_or_default()
    }

    /// Its first line, from 1.
    pub(super) fn line(self) -> usize {
        self.node.start_position().row + 1
    }

    pub(super) fn has_error(self) -> bool {
        self.node.has_error()
    }

    /// Whether it is more than a keyword, an operator or a comment.
    pub(super) fn is_code(self) -> bool {
        self.node.is_named() && self.kind() != "comment"
    }

    pub(super) fn parent(self) -> Option<Self> {
        Some(self.with(self.node.parent()?))
    }

    pub(super) fn children(self) -> Vec<Self> {
        let mut cursor = self.node.walk();
        let children = self.node.children(&mut cursor);
        children.map(|node| self.with(node)).collect()
    }

    pub(super) fn field(self, name: &str) -> Option<Self> {
        Some(self.with(self.node.child_by_field_name(name)?))
    }

    pub(super) fn fields(self, name: &str) -> Vec<Self> {
        let mut cursor = self.node.walk();
        let children = self.node.children_by_field_name(name, &mut cursor);
        children.map(|node| self.with(node)).collect()
    }

    /// A statement as the pipelines that it consists of.
    ///
    /// The parser hangs a redirection on all that precedes it, and what follows a here-document's
    /// start on that document. So the statement is read again from left to right.
    pub(super) fn pipelines(self) -> Vec<Pipeline<'s>> {
        let mut list = vec![Pipeline::new(None)];
        let mut pending = vec![self];
        while let Some((next, pipeline)) = pending.pop().zip(list.last_mut()) {
            let Some(stage) = pipeline.stages.last_mut() else {
                break;
            };
            let mut inner = Vec::new();
            match next.kind() {
                "list" | "pipeline" | "redirected_statement" | "negated_command" => {
                    inner = next.children();
                }
                "&&" | "||" => list.push(Pipeline::new(Some(next.kind() == "&&"))),
                "|" | "|&" => pipeline.stages.push(Stage::EMPTY),
                "!" => pipeline.negated = true,
                "file_redirect" | "herestring_redirect" => stage.redirections.push(next),
                "heredoc_redirect" => {
                    stage.redirections.push(next);
                    inner = next.fields("redirect");
                    inner.extend(
                        next.field("operator")
                            .into_iter()
                            .chain(next.field("right")),
                    );
                    let pipes = next.children().into_iter();
                    inner.extend(pipes.filter(|it| it.kind() == "pipeline"));
                }
                _ if next.is_code() => {
                    stage.command = Some(next);
                    if next.kind() == "command" {
                        inner = next.fields("redirect");
                    }
                }
                _ => {}
            }
            pending.extend(inner.into_iter().rev());
        }
        list
    }
}

impl Stage<'_> {
    const EMPTY: Self = Self {
        command: None,
        redirections: Vec::new(),
    };
}

impl Pipeline<'_> {
    fn new(runs_after_success: Option<bool>) -> Self {
        Self {
            runs_after_success,
            negated: false,
            stages: vec![Stage::EMPTY],
        }
    }
}
