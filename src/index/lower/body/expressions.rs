//! Lowers expressions.

use quote::ToTokens;
use syn::Expr as E;

use super::{BodyLowering, is_present, member, text};
use crate::index::body::{Arguments, Expr, Operator, Pattern};

impl BodyLowering<'_, '_> {
    pub(super) fn expr(&mut self, expr: &E) -> Expr {
        self.depth += 1;
        let lowered = self.value(expr).unwrap_or_else(|| self.control(expr));
        self.depth -= 1;
        lowered
    }

    fn boxed(&mut self, expr: &E) -> Box<Expr> {
        Box::new(self.expr(expr))
    }

    /// The value that a pattern takes apart. `&mut x` is kept there, as `x.as_mut()`.
    pub(super) fn matched(&mut self, expr: &E) -> Box<Expr> {
        match expr {
            E::Reference(borrow) if borrow.mutability.is_some() => {
                let span = self.file.span(borrow.and_token.span);
                let arguments = Arguments { values: Vec::new(), types: Vec::new(), span };
                Expr::Method(self.boxed(&borrow.expr), "as_mut".into(), arguments).into()
            }
            _ => self.boxed(expr),
        }
    }

    fn all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e E>) -> Vec<Expr> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    /// `None` for an expression that steers control.
    fn value(&mut self, expr: &E) -> Option<Expr> {
        Some(match expr {
            E::Lit(syn::ExprLit { lit: syn::Lit::Str(text), .. }) => {
                Expr::Text(text.value().into())
            }
            E::Lit(syn::ExprLit { lit: syn::Lit::Char(one), .. }) => {
                Expr::Text(one.value().to_string().into())
            }
            E::Lit(other) => Expr::Number(other.lit.to_token_stream().to_string().into()),
            E::Path(it) => self.path_expr(it),
            E::Call(it) => self.call(it),
            E::MethodCall(it) => self.method_call(it),
            E::Macro(it) => self.macro_call(&it.mac),
            E::Field(it) => Expr::Field(self.boxed(&it.base), member(&it.member)),
            E::Index(it) => Expr::Index(self.boxed(&it.expr), self.boxed(&it.index)),
            E::Struct(it) => Expr::Record {
                ty: Some(self.path(it.qself.as_ref(), &it.path)),
                fields: it
                    .fields
                    .iter()
                    .map(|field| (member(&field.member), self.expr(&field.expr)))
                    .collect(),
                rest: it.rest.as_ref().map(|rest| self.boxed(rest)),
            },
            E::Tuple(it) => tuple(self.all(&it.elems)),
            E::Array(it) => Expr::List(self.all(&it.elems)),
            E::Repeat(it) => Expr::List(vec![self.expr(&it.expr)]),
            E::Range(it) => Expr::Operation(
                Operator::Other,
                self.all(it.start.iter().chain(&it.end).map(|it| &**it)),
            ),
            E::Binary(it) => self.binary(it),
            E::Assign(it) => Expr::Assign(self.boxed(&it.left), None, self.boxed(&it.right)),
            E::Unary(syn::ExprUnary { op: syn::UnOp::Deref(_), expr, .. })
            | E::Reference(syn::ExprReference { expr, .. })
            | E::RawAddr(syn::ExprRawAddr { expr, .. })
            | E::Cast(syn::ExprCast { expr, .. })
            | E::Group(syn::ExprGroup { expr, .. })
            | E::Paren(syn::ExprParen { expr, .. }) => self.expr(expr),
            E::Unary(it) => Expr::Operation(Operator::Other, vec![self.expr(&it.expr)]),
            E::Infer(_) => Expr::UNIT,
            _ => return None,
        })
    }

    fn control(&mut self, expr: &E) -> Expr {
        match expr {
            E::Block(it) if it.label.is_some() => {
                repeat(Expr::Break(Some(self.block(&it.block).into())))
            }
            E::Block(syn::ExprBlock { block, .. })
            | E::Const(syn::ExprConst { block, .. })
            | E::Unsafe(syn::ExprUnsafe { block, .. }) => self.block(block),
            E::Async(it) => Expr::Async(self.block(&it.block).into()),
            E::Closure(it) => self.closure(|this| {
                (it.inputs.iter().map(|input| this.pattern(input)).collect(), this.expr(&it.body))
            }),
            E::Let(it) => {
                let value = self.matched(&it.expr);
                Expr::Let(self.pattern(&it.pat).into(), value)
            }
            E::If(it) => {
                let [condition, then] =
                    self.scoped(|this| [this.expr(&it.cond), this.block(&it.then_branch)]);
                let otherwise = it.else_branch.as_ref().map_or(Expr::UNIT, |(_, it)| self.expr(it));
                Expr::If([condition, then, otherwise].into())
            }
            E::Match(it) => {
                let value = self.matched(&it.expr);
                let arm = |arm: &syn::Arm| {
                    self.is_compiled(&arm.attrs)
                        .then(|| self.scoped(|this| (this.pattern(&arm.pat), this.expr(&arm.body))))
                };
                Expr::Match(value, it.arms.iter().filter_map(arm).collect())
            }
            E::Loop(it) => repeat(self.block(&it.body)),
            E::While(it) => {
                self.scoped(|this| repeat_while(this.expr(&it.cond), this.block(&it.body)))
            }
            E::ForLoop(it) => {
                let list = self.matched(&it.expr);
                self.scoped(|this| {
                    let element = Pattern::Present(this.pattern(&it.pat).into());
                    repeat_while(Expr::Let(element.into(), list), this.block(&it.body))
                })
            }
            E::Try(it) => Expr::Try(self.boxed(&it.expr)),
            E::Await(it) => Expr::Await(self.boxed(&it.base)),
            E::Return(it) => {
                Expr::Return(it.expr.as_ref().map_or(Expr::UNIT, |it| self.expr(it)).into())
            }
            E::Break(it) => Expr::Break(it.expr.as_ref().map(|value| self.boxed(value))),
            E::Continue(_) => Expr::Break(None),
            other => Expr::Unreadable(self.file.span_of(other)),
        }
    }

    fn path_expr(&mut self, path: &syn::ExprPath) -> Expr {
        let written = self.file.written(&path.path);
        if written.last() == "None" && is_present(&written).is_some() {
            Expr::Absent(Expr::UNIT.into())
        } else if written.segments.len() == 1 && path.qself.is_none() {
            self.name(written)
        } else {
            Expr::Path(self.path(path.qself.as_ref(), &path.path))
        }
    }

    fn call(&mut self, call: &syn::ExprCall) -> Expr {
        let mut span = self.file.span(call.paren_token.span.join());
        let mut types = Vec::new();
        if let E::Path(callee) = &*call.func {
            let written = self.file.written(&callee.path);
            if let (Some(is_present), Some(inner)) = (is_present(&written), call.args.first()) {
                let inner = self.boxed(inner);
                return if is_present { Expr::Present(inner) } else { Expr::Absent(inner) };
            }
            span.start = written.span.start;
            types.extend(
                callee
                    .path
                    .segments
                    .last()
                    .iter()
                    .flat_map(|it| self.type_arguments(&it.arguments)),
            );
        }
        Expr::Call(self.boxed(&call.func), Arguments { values: self.all(&call.args), types, span })
    }

    fn method_call(&mut self, call: &syn::ExprMethodCall) -> Expr {
        let receiver = self.boxed(&call.receiver);
        let mut span = self.file.span(call.paren_token.span.join());
        span.start = self.file.span(call.method.span()).start;
        let types = call.turbofish.iter().flat_map(|it| self.turbofish(it)).collect();
        let arguments = Arguments { values: self.all(&call.args), types, span };
        Expr::Method(receiver, text(&call.method).into(), arguments)
    }

    fn binary(&mut self, binary: &syn::ExprBinary) -> Expr {
        use syn::BinOp as B;

        let [left, right] = [self.expr(&binary.left), self.expr(&binary.right)];
        let operator = match binary.op {
            B::Add(_) | B::AddAssign(_) => Operator::Add,
            B::Sub(_) | B::SubAssign(_) => Operator::Subtract,
            _ => Operator::Other,
        };
        match binary.op {
            B::AddAssign(_)
            | B::SubAssign(_)
            | B::MulAssign(_)
            | B::DivAssign(_)
            | B::RemAssign(_)
            | B::BitXorAssign(_)
            | B::BitAndAssign(_)
            | B::BitOrAssign(_)
            | B::ShlAssign(_)
            | B::ShrAssign(_) => Expr::Assign(left.into(), Some(operator), right.into()),
            _ => Expr::Operation(operator, vec![left, right]),
        }
    }
}

pub(super) fn tuple(parts: Vec<Expr>) -> Expr {
    let fields =
        parts.into_iter().enumerate().map(|(position, part)| (position.to_string().into(), part));
    Expr::Record { ty: None, fields: fields.collect(), rest: None }
}

fn repeat(body: Expr) -> Expr {
    Expr::Loop(body.into())
}

fn repeat_while(condition: Expr, body: Expr) -> Expr {
    repeat(Expr::If([condition, body, Expr::Break(Some(Expr::UNIT.into()))].into()))
}

/// Those of the expressions that a `cfg` usually stands on.
pub(super) fn attributes(statement: &E) -> &[syn::Attribute] {
    match statement {
        E::Assign(it) => &it.attrs,
        E::Await(it) => &it.attrs,
        E::Block(it) => &it.attrs,
        E::Call(it) => &it.attrs,
        E::ForLoop(it) => &it.attrs,
        E::If(it) => &it.attrs,
        E::Macro(it) => &it.attrs,
        E::Match(it) => &it.attrs,
        E::MethodCall(it) => &it.attrs,
        E::Return(it) => &it.attrs,
        E::Try(it) => &it.attrs,
        _ => &[],
    }
}
