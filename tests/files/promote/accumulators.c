// RUN: clang-22 --target=hexagon-unknown-linux-musl -O0 -Xclang -disable-O0-optnone -fno-discard-value-names -S -emit-llvm %s -o - | opt-22 -passes=mem2reg -S | hexweave opt - --passes simplify,canonical-loops,promote --verify-each

void total(int *restrict sum, const int *v, int n) {
  for (int i = 0; i < n; i++) *sum += v[i];
}
// check: @total
// check: load i32, ptr %sum
// check: for.body:
// not: store
// check: br i1
// check: store i32

void greatest(int *restrict most, const int *v, int n) {
  for (int i = 0; i < n; i++)
    if (v[i] > *most) *most = v[i];
}
// A store that may not run stays guarded.
// check: @greatest
// check: if.then:
// not: store i32
// check: store.if

void aliased(int *sum, const int *v, int n) {
  for (int i = 0; i < n; i++) *sum += v[i];
}
// check: @aliased
// check: for.body:
// check: store i32
// check: br i1
