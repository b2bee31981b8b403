// RUN: hexweave compile %s -mattr=+hvxv67,+hvx-length128b --stop-after transpose
// check: @plain
// check: V6_vshuffvdd
// check: @changes_elements
// not: call <64 x i32>

void plain(short *to, const short *from, int n) {
    for (int r = 0; r < n; r++)
        for (int c = 0; c < n; c++) to[c * n + r] = from[r * n + c];
}

void changes_elements(short *to, const short *from, int n) {
    for (int r = 0; r < n; r++)
        for (int c = 0; c < n; c++) to[c * n + r] = from[r * n + c] + 1;
}

void triangle(short *to, const short *from, int n) {
    for (int r = 0; r < n; r++)
        for (int c = 0; c <= r; c++) to[c * n + r] = from[r * n + c];
}

void too_small(short *to, const short *from) {
    for (int r = 0; r < 48; r++)
        for (int c = 0; c < 80; c++) to[c * 48 + r] = from[r * 80 + c];
}
