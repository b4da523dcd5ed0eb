//! How something of one type can be passed for a parameter of another.

use std::sync::LazyLock;

use super::frames::Passing;
use crate::index::ty::{ARC, BOX, OPTION, Path, Ty, VEC};

const STRING: &str = "std::string::String";
static OWNED_STR: LazyLock<Ty> = LazyLock::new(|| Ty::Named(Path::unscanned(STRING), Vec::new()));

/// How to pass what the chain only lends, such as its message.
pub(super) fn lend(held: &Ty, parameter: &Ty) -> Option<Passing> {
    match parameter {
        Ty::Ref(inner) if inner.is_like(held) || as_slice(held, inner) => Some(Passing::Borrow),
        _ => parameter.is_like(held).then_some(Passing::Clone),
    }
}

/// How to pass a value that an earlier step returned.
pub(super) fn pass(value: &Ty, parameter: &Ty) -> Option<Passing> {
    if parameter.is_like(value) {
        return Some(Passing::Clone);
    }
    let (reference, is_optional) =
        parameter.inside(OPTION).map_or((parameter, false), |inner| (inner, true));
    let (target, is_mut) = match reference {
        Ty::Ref(target) => (&**target, false),
        Ty::Mut(target) => (&**target, true),
        _ => return None,
    };
    if is_optional {
        let held = value.inside(OPTION);
        let inner = held.unwrap_or(value);
        let wraps = held.is_none();
        let slices = as_slice(inner, target);
        return (slices || inner.is_like(target)).then_some(Passing::Optional {
            is_mut,
            wraps,
            slices,
        });
    }
    let pointee =
        value.inside(BOX).or(value.inside(ARC).filter(|_| !is_mut)).filter(|it| it.is_like(target));
    match pointee {
        // Coercion would try to make the pointer itself a trait object.
        Some(Ty::Dyn(_)) => Some(Passing::Inner { is_mut }),
        None if !(value.is_like(target) || as_slice(value, target)) => None,
        _ => Some(if is_mut { Passing::BorrowMut } else { Passing::Borrow }),
    }
}

fn as_slice(vector: &Ty, slice: &Ty) -> bool {
    (vector.is(STRING) && slice.is("str"))
        || matches!((vector.inside(VEC), slice), (Some(a), Ty::Slice(b)) if a.is_like(b))
}

/// The type without its references and containers: what a parameter or a value is about.
pub(super) fn core(ty: &Ty) -> &Ty {
    match ty {
        Ty::Ref(inner) | Ty::Mut(inner) | Ty::Slice(inner) => core(inner),
        _ if ty.is("str") => &OWNED_STR,
        _ => [OPTION, VEC, ARC, BOX].iter().find_map(|wrapper| ty.inside(wrapper)).map_or(ty, core),
    }
}

/// The service that a parameter of this form would be, and how it is passed.
pub(super) fn as_service(ty: &Ty) -> Option<(&Ty, Passing)> {
    match ty.borrowed() {
        Some(inner @ Ty::Dyn(_)) => Some((inner, Passing::Inner { is_mut: false })),
        Some(inner) => Some((inner.inside(ARC).unwrap_or(inner), Passing::Borrow)),
        None => ty.inside(ARC).map(|inner| (inner, Passing::Clone)),
    }
}
