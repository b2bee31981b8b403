//! Gives an array its element size and dimensions, and turns byte offsets into subscripts.
//!
//! Dimensions come from the strides of array types and from strides that hold parameters. Dividing an offset by the
//! innermost size leaves a subscript; the quotient is divided by the next. That is right while every inner subscript
//! is within its size, so the parameters for which one is not are returned with it.

use super::values::{Parameters, Piecewise};
use crate::analysis::integer_set::{
    Affine, Budget, Conjunction, Constraint, Polynomial, Set, Undecided, Variable, gcd,
};

/// The bytes that one access touches.
pub(super) struct Footprint {
    pub domain: Set,
    /// The offset from the base and the length, in bytes, where they are known.
    pub offset: Option<Piecewise>,
    pub length: Option<Piecewise>,
    /// The width of a load or store. A block operation has only an alignment.
    pub width: Result<i64, i64>,
}

pub(super) struct Shape {
    /// In elements.
    pub origin: i64,
    pub element_bytes: i64,
    /// Innermost first.
    pub sizes: Vec<Affine>,
    /// For each footprint, its relation; none where that is not affine.
    pub relations: Vec<Option<Set>>,
    pub out_of_range: Set,
}

/// One case of a footprint, in elements.
struct Span {
    footprint: usize,
    when: Set,
    start: Polynomial,
    length: Polynomial,
}

/// `type_strides` holds the byte strides of the array types through which the array is reached. It `has_header` if
/// other fields are known to stand before it.
pub(super) fn shape(
    footprints: &[Footprint],
    type_strides: &[i64],
    has_header: bool,
    parameters: &mut Parameters,
    budget: &mut Budget,
) -> Result<Shape, Undecided> {
    let element_bytes = element_size(footprints, type_strides);
    let spans = spans(footprints, element_bytes)?;
    let typed = typed_sizes(type_strides, element_bytes);
    let guesses = [(typed, true), (Vec::new(), true), (Vec::new(), false)];
    let first_used = spans.iter().map(|span| span.start.constant_term()).min().unwrap_or(0);
    let origins = if has_header { [first_used, 0] } else { [0, first_used] };
    let mut attempts = Vec::new();
    for (typed, is_padded) in guesses {
        let sizes = with_symbolic_sizes(typed, is_padded, &spans)?;
        for attempt in origins.map(|origin| (sizes.clone(), origin)) {
            attempts.extend((!sizes.is_empty() && !attempts.contains(&attempt)).then_some(attempt));
        }
    }
    let mut best: Option<(usize, Shape)> = None;
    'attempts: for (sizes, origin) in attempts.into_iter().chain([(Vec::new(), 0)]) {
        let linear = sizes.iter().map(|size| parameters.linearise(size)).collect::<Result<Vec<_>, _>>()?;
        let relations = footprints.iter().map(|each| each.offset.as_ref().and(each.length.as_ref()));
        let relations = relations.map(|known| known.map(|_| Set::empty())).collect();
        let mut shape = Shape { origin, element_bytes, sizes: linear, relations, out_of_range: Set::empty() };
        let mut not_affine = 0;
        for span in &spans {
            let relation = &mut shape.relations[span.footprint];
            match subscripts(span, origin, &sizes, &shape.sizes, parameters, budget) {
                Ok(Some((elements, outside))) => {
                    *relation = relation.as_ref().map(|known| known.union(&elements));
                    shape.out_of_range = shape.out_of_range.union(&outside);
                }
                Ok(None) => continue 'attempts,
                Err(Undecided) => (*relation, not_affine) = (None, not_affine + 1),
            }
        }
        if not_affine == 0 {
            return Ok(shape);
        }
        best = best.filter(|best| best.0 <= not_affine).or(Some((not_affine, shape)));
    }
    best.map(|best| best.1).ok_or(Undecided)
}

fn element_size(footprints: &[Footprint], type_strides: &[i64]) -> i64 {
    let widths = footprints.iter().filter_map(|each| each.width.ok());
    let alignments = footprints.iter().filter_map(|each| each.width.err());
    let declared = type_strides.iter().copied().min().filter(|&stride| stride <= 8);
    let guess = widths.clone().min().or(declared).or(alignments.min().map(|align| align.min(8))).unwrap_or(1);
    let amounts = footprints.iter().flat_map(|each| each.offset.iter().chain(&each.length).flatten());
    let contents = amounts.map(|case| case.value.content()).chain(widths);
    contents.fold(guess as u64, |size, amount| gcd(size, amount as u64)).max(1) as i64
}

fn spans(footprints: &[Footprint], element_bytes: i64) -> Result<Vec<Span>, Undecided> {
    let in_elements = |bytes: &Polynomial| Ok(bytes.divided(&Polynomial::constant(element_bytes))?.0);
    let mut spans = Vec::new();
    for (footprint, each) in footprints.iter().enumerate() {
        for start in each.offset.iter().flatten() {
            for length in each.length.iter().flatten() {
                let when = each.domain.intersection(&start.when.and(&length.when).into())?;
                spans.push(Span {
                    footprint,
                    when,
                    start: in_elements(&start.value)?,
                    length: in_elements(&length.value)?,
                });
            }
        }
    }
    Ok(spans)
}

fn typed_sizes(type_strides: &[i64], element_bytes: i64) -> Vec<Polynomial> {
    let mut strides = type_strides.to_vec();
    strides.sort_unstable();
    let mut below = element_bytes;
    let size =
        |stride: i64| (stride > below && stride % below == 0).then(|| stride / std::mem::replace(&mut below, stride));
    strides.into_iter().filter_map(size).map(Polynomial::constant).collect()
}

/// Adds a size for each stride that still holds parameters after division by the sizes so far. A stride of `n + 1`
/// is a row if `is_padded`, and else a diagonal.
fn with_symbolic_sizes(
    mut sizes: Vec<Polynomial>,
    is_padded: bool,
    spans: &[Span],
) -> Result<Vec<Polynomial>, Undecided> {
    let divide = |offsets: &[Polynomial], size: &Polynomial| -> Result<Vec<_>, Undecided> {
        offsets.iter().map(|offset| Ok(offset.divided(size)?.0)).collect()
    };
    let is_parameter = |variable| matches!(variable, Variable::Parameter(_));
    let starts: Vec<_> = spans.iter().map(|span| span.start.clone()).collect();
    let mut offsets = sizes.iter().try_fold(starts, |offsets, size| divide(&offsets, size))?;
    loop {
        let strides = offsets.iter().flat_map(|offset| {
            let varying = offset.variables().filter(|&variable| !is_parameter(variable));
            varying.filter_map(|variable| Some(offset.split(variable).ok()?.0))
        });
        let symbolic = strides.filter(|stride| stride.degree() > 0 && stride.variables().all(is_parameter));
        let Some(stride) = symbolic.min_by_key(|stride| (stride.degree(), stride.terms().len())) else {
            return Ok(sizes);
        };
        let stride = stride.filtered(|monomial| is_padded || !monomial.is_empty());
        let sign = stride.terms().last().map_or(1, |leading| leading.1.signum());
        let primitive = stride.divided(&Polynomial::constant(sign * stride.content()))?.0;
        let factor = divide(&offsets, &primitive)?.iter().fold(0, |factor, each| gcd(factor, each.content() as u64));
        let size = primitive.scaled(factor as i64)?;
        offsets = divide(&offsets, &size)?;
        sizes.push(size);
    }
}

/// The elements of a span, and the parameters for which it leaves its row. None if it always does.
fn subscripts(
    span: &Span,
    origin: i64,
    sizes: &[Polynomial],
    linear_sizes: &[Affine],
    parameters: &mut Parameters,
    budget: &mut Budget,
) -> Result<Option<(Set, Set)>, Undecided> {
    let mut rest = span.start.offset(-origin)?;
    let mut beyond_first = parameters.linearise(&span.length)?.offset(-1)?;
    let when = span.when.with(&Constraint::non_negative(beyond_first.clone()));
    let (mut elements, mut out_of_range) = (Conjunction::default(), Set::empty());
    for (inner, (size, linear_size)) in sizes.iter().zip(linear_sizes).enumerate() {
        let (mut quotient, mut remainder) = rest.divided(size)?;
        if let Some(size) = size.as_constant() {
            let rows = (remainder.constant_term() + size / 2).div_euclid(size);
            (quotient, remainder) = (quotient.offset(rows)?, remainder.offset(-rows * size)?);
        }
        let remainder = parameters.linearise(&remainder)?;
        // Division cannot tell `row * n + (n - 1 - j)` from `(row + 1) * n - 1 - j`, so try the neighbouring rows.
        let mut best = None;
        for borrowed in [0, 1, -1] {
            let first = remainder.plus_scaled(linear_size, borrowed)?;
            let before = when.with(&Constraint::greater(&Affine::default(), &first)?);
            let after = when.with(&Constraint::at_least(&first.plus(&beyond_first)?, linear_size)?);
            let outside = before.union(&after).without_empty_pieces(budget).parameter_values();
            let is_certain = outside.pieces().is_empty();
            if is_certain || best.is_none() && !covers(&outside, &when, budget) {
                best = Some((borrowed, first, outside));
            }
            if is_certain {
                break;
            }
        }
        let Some((borrowed, first, outside)) = best else { return Ok(None) };
        add_range(&mut elements, sizes.len() - inner, &first, &std::mem::take(&mut beyond_first))?;
        out_of_range = out_of_range.union(&outside);
        rest = quotient.offset(-borrowed)?;
    }
    add_range(&mut elements, 0, &parameters.linearise(&rest)?, &beyond_first)?;
    Ok(Some((when.intersection(&elements.into())?, out_of_range)))
}

/// Whether `violated` holds all parameters for which `domain` has a point.
pub(super) fn covers(violated: &Set, domain: &Set, budget: &mut Budget) -> bool {
    domain.difference(violated, budget).and_then(|rest| rest.is_empty(budget)) == Ok(true)
}

fn add_range(to: &mut Conjunction, dimension: usize, first: &Affine, beyond_first: &Affine) -> Result<(), Undecided> {
    let subscript = Variable::Output(dimension as u32).into();
    if beyond_first.as_constant() == Some(0) {
        to.add(Constraint::equal(&subscript, first)?);
    } else {
        to.add(Constraint::at_least(&subscript, first)?);
        to.add(Constraint::at_least(&first.plus(beyond_first)?, &subscript)?);
    }
    Ok(())
}
