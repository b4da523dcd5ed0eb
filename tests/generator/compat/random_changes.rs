//! The edits that lead from one random version to the next.

use fastrand::Rng;

use super::random_types::{
    Attributes, Definition, Field, Form, LEAVES, Version, WRAPPERS, pick, toggle,
};

impl Version {
    /// The same, with one edit to each of one or two types.
    pub(super) fn changed(&self, rng: &mut Rng) -> Self {
        loop {
            let mut next = self.clone();
            let mut positions: Vec<_> = (0..self.0.len()).collect();
            rng.shuffle(&mut positions);
            for &at in positions.iter().take(pick(rng, &[1, 1, 2])) {
                let name = format!("T{}", next.0.len());
                let added = change_definition(rng, &mut next.0[at], name);
                next.0.extend(added);
            }
            if next.is_valid() && next.declarations() != self.declarations() {
                return next;
            }
        }
    }
}

/// It may move fields into a new type, which is called `name`.
fn change_definition(
    rng: &mut Rng,
    definition: &mut Definition,
    name: String,
) -> Option<Definition> {
    let Definition { is_enum, forms, .. } = definition;
    let at = rng.usize(..forms.len());
    match (rng.u8(..16), *is_enum) {
        (0, _) => definition.toggle_attribute(rng),
        (1, true) => definition.retag(rng),
        (2 | 3, true) => forms.insert(rng.usize(..=forms.len()), Form::random(rng, true)),
        (4, true) => drop(forms.remove(at)),
        (5, true) => rng.shuffle(forms),
        (6, true) => rename(rng, &mut forms[at].name, "Renamed")
            .into_iter()
            .for_each(|it| forms[at].attributes.extend([it])),
        (7, true) => toggle(&mut forms[at].attributes, pick(rng, &["other", "untagged"]), None),
        (9, _) if !forms[at].is_tuple => {
            let map = pick(rng, &["BTreeMap<String, _>", "BTreeMap<u8, _>"]);
            let attributes = [("flatten", None)].into();
            let rest = Field { wrappers: vec![map], attributes, ..Field::random(rng) };
            let position = rng.usize(..=forms[at].fields.len());
            forms[at].fields.insert(position, rest);
        }
        (8, _) if !forms[at].is_tuple => return Some(flatten_some(rng, &mut forms[at], name)),
        _ => change_fields(rng, &mut forms[at]),
    }
    None
}

fn change_fields(rng: &mut Rng, Form { fields, is_tuple, .. }: &mut Form) {
    let Some(at) = rng.choice(0..fields.len()) else { return fields.push(Field::random(rng)) };
    let field = &mut fields[at];
    let is_flattened = field.attributes.contains_key("flatten");
    match rng.u8(..12) {
        0 | 1 => fields.push(Field::random(rng)),
        // Nothing in the source tells the items of a tuple apart, but their positions.
        2 if *is_tuple => drop(fields.pop()),
        3 if !*is_tuple => rng.shuffle(fields),
        _ if is_flattened => {}
        2 => drop(fields.remove(at)),
        4 | 5 => field.attributes.extend(rename(rng, &mut field.name, "_renamed")),
        6 => field.toggle_attribute(rng),
        7 | 8 if !field.core.contains('T') => field.core = pick(rng, &LEAVES).into(),
        9 => field.wrappers.push(pick(rng, &WRAPPERS)),
        10 => drop(field.wrappers.pop()),
        _ => {
            field.wrappers.pop();
            field.wrappers.push(if rng.bool() { "BTreeSet<_>" } else { pick(rng, &WRAPPERS) });
        }
    }
}

/// Changes a name in Rust, and perhaps gives an attribute that keeps the earlier one.
fn rename(
    rng: &mut Rng,
    name: &mut String,
    suffix: &str,
) -> Option<(&'static str, Option<String>)> {
    let earlier = name.clone();
    *name += suffix;
    pick(rng, &[None, Some("rename"), Some("alias")]).map(|key| (key, Some(earlier)))
}

fn flatten_some(rng: &mut Rng, form: &mut Form, name: String) -> Definition {
    let fields = form.fields.split_off(rng.usize(..=form.fields.len()));
    let attributes = [("flatten", None)].into();
    form.fields.push(Field { core: name, wrappers: Vec::new(), attributes, ..Field::random(rng) });
    let forms = vec![Form { fields, is_tuple: false, ..Form::random(rng, false) }];
    Definition { is_enum: false, forms, attributes: Attributes::new() }
}
