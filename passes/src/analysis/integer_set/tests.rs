use fastrand::Rng;
use pretty_assertions::assert_eq;

use super::{Affine, Budget, Conjunction, Constraint, Set, Space, Tuple, Undecided, Variable};

const VARIABLES: [Variable; 3] = [Variable::Parameter(0), Variable::Input(0), Variable::Local(0)];
const REACH: i64 = 4;

fn budget() -> Budget {
    Budget::new(1_000_000)
}

fn affine(coefficients: [i64; 3], constant: i64) -> Affine {
    let terms = VARIABLES.into_iter().zip(coefficients);
    terms.fold(Affine::constant(constant), |sum, (variable, by)| sum.plus(&Affine::term(variable, by)).unwrap())
}

/// Random constraints on the first `variables`, inside a cube that can be enumerated.
fn random_piece(rng: &mut Rng, variables: usize, largest: i64) -> Conjunction {
    let mut piece = Conjunction::default();
    for &variable in &VARIABLES[..variables] {
        for sign in [1, -1] {
            piece.add(Constraint::non_negative(Affine::term(variable, sign).offset(REACH).unwrap()));
        }
    }
    for _ in 0..rng.usize(1..5) {
        let coefficients = std::array::from_fn(|at| if at < variables { rng.i64(-largest..=largest) } else { 0 });
        let expression = affine(coefficients, rng.i64(-3 * largest..=3 * largest));
        match rng.u8(..6) {
            0 => piece.add(Constraint::zero(expression)),
            1 | 2 => {
                piece.add(Constraint::at_least(&Affine::constant(rng.i64(0..=largest)), &expression).unwrap());
                piece.add(Constraint::non_negative(expression));
            }
            _ => piece.add(Constraint::non_negative(expression)),
        }
    }
    piece
}

fn value(expression: &Affine, point: [i64; 3]) -> i64 {
    expression.constant_term() + (0..3).map(|at| expression.coefficient(VARIABLES[at]) * point[at]).sum::<i64>()
}

fn points(piece: &Conjunction) -> impl Iterator<Item = [i64; 3]> + '_ {
    let axis = || -REACH - 1..=REACH + 1;
    axis().flat_map(move |a| axis().flat_map(move |b| axis().map(move |c| [a, b, c]))).filter(|&point| {
        piece.constraints().iter().all(|constraint| match value(constraint.expression(), point) {
            0 => true,
            other => other > 0 && !constraint.is_equality(),
        })
    })
}

fn visible_points(set: &Set) -> std::collections::BTreeSet<[i64; 2]> {
    set.pieces().iter().flat_map(points).map(|point| [point[0], point[1]]).collect()
}

#[test]
fn emptiness_and_least_values_agree_with_enumeration() {
    let mut rng = Rng::with_seed(1);
    let mut empty = 0;
    for round in 0..1500 {
        let piece = random_piece(&mut rng, 3, 2 + round % 12);
        let expression = affine([rng.i64(-3..4), rng.i64(-3..4), rng.i64(-3..4)], rng.i64(-9..9));
        let values: Vec<_> = points(&piece).map(|point| value(&expression, point)).collect();
        assert_eq!(piece.is_empty(&mut budget()), Ok(values.is_empty()), "{piece:?}");
        empty += usize::from(values.is_empty());
        let least = values.into_iter().filter(|&value| value > 0).min();
        assert_eq!(piece.least_positive(&expression, &mut budget()), Ok(least), "{piece:?}");
    }
    assert!((300..1200).contains(&empty), "{empty} empty systems make a lopsided test");
}

#[test]
fn simplifying_and_subtracting_agree_with_enumeration() {
    let mut rng = Rng::with_seed(2);
    for round in 0..150 {
        let set: Set = (0..3).map(|_| random_piece(&mut rng, 3, 1 + round % 3)).collect();
        let expected = visible_points(&set);
        assert_eq!(visible_points(&set.simplified(&mut budget()).unwrap()), expected, "{set:?}");
        let removed = Set::from(random_piece(&mut rng, 2, 2));
        let rest = set.difference(&removed, &mut budget()).unwrap();
        assert_eq!(visible_points(&rest), &expected - &visible_points(&removed));
    }
}

#[test]
fn adjacent_pieces_join() {
    let below = Set::from(Constraint::non_negative(affine([-1, 0, 0], 0)));
    let above = Set::from(Constraint::non_negative(affine([1, 0, 0], -1)));
    assert_eq!(below.union(&above).simplified(&mut budget()), Ok(Set::universe()));
}

#[test]
fn overflow_and_a_spent_budget_leave_the_question_open() {
    let huge = i64::MAX / 3;
    let rows = [[huge, huge - 1, 0], [1 - huge, huge - 4, 0], [-7, -huge, 0]];
    let piece: Conjunction = rows.into_iter().map(|row| Constraint::non_negative(affine(row, -5))).collect();
    assert_eq!(piece.is_empty(&mut budget()), Err(Undecided));
    assert_eq!(random_piece(&mut Rng::with_seed(3), 3, 5).is_empty(&mut Budget::new(2)), Err(Undecided));
}

#[test]
fn relations_print_in_isl_notation() {
    let piece = Conjunction::from_iter([
        Constraint::non_negative(affine([1, -1, 0], -1)),
        Constraint::zero(affine([0, 1, -2], 0)),
        Constraint::equal(&Variable::Output(0).into(), &affine([0, 3, 0], -1)).unwrap(),
    ]);
    let tuple = |name| Some(Tuple { name, dimensions: 1 });
    let space = Space { parameters: &["n".to_owned()], input: tuple("S0"), output: tuple("a") };
    assert_eq!(space.print(&piece.into()), "[n] -> { S0[i0] -> a[3*i0 - 1] : exists (e0 : i0 < n and 2*e0 = i0) }");
    let parameters = Space { input: None, output: None, ..space };
    assert_eq!(parameters.print(&Set::empty()), "[n] -> { : false }");
    assert_eq!(parameters.print(&Set::universe()), "[n] -> { : }");
}
