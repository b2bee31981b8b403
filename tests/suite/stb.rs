//! Every library of Debian's `libstb-dev` that clang compiles for Hexagon compiles here, to the same symbols.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use hexweave_tests::{FRONT_END, Scratch, c_to_ir};
use object::{Object, ObjectSymbol};
use pretty_assertions::assert_eq;

const TEXT_EDIT: &str = "#define STB_TEXTEDIT_CHARTYPE char
#include \"/usr/include/stb/stb_textedit.h\"
int length(void *), move(void *, int, int), insert(void *, int, char *, int), at(void *, int);
float width(void *, int, int);
void lay_out(StbTexteditRow *, void *, int);
#define STB_TEXTEDIT_STRING void
#define STB_TEXTEDIT_STRINGLEN length
#define STB_TEXTEDIT_LAYOUTROW lay_out
#define STB_TEXTEDIT_GETWIDTH width
#define STB_TEXTEDIT_KEYTOTEXT(key) (key)
#define STB_TEXTEDIT_GETCHAR at
#define STB_TEXTEDIT_NEWLINE 10
#define STB_TEXTEDIT_DELETECHARS move
#define STB_TEXTEDIT_INSERTCHARS insert
enum { STB_TEXTEDIT_K_LEFT = 256, STB_TEXTEDIT_K_RIGHT, STB_TEXTEDIT_K_UP, STB_TEXTEDIT_K_DOWN, STB_TEXTEDIT_K_PGUP,
  STB_TEXTEDIT_K_PGDOWN, STB_TEXTEDIT_K_LINESTART, STB_TEXTEDIT_K_LINEEND, STB_TEXTEDIT_K_TEXTSTART,
  STB_TEXTEDIT_K_TEXTEND, STB_TEXTEDIT_K_DELETE, STB_TEXTEDIT_K_BACKSPACE, STB_TEXTEDIT_K_UNDO, STB_TEXTEDIT_K_REDO,
  STB_TEXTEDIT_K_SHIFT = 1024 };";

const TILEMAP_EDITOR: &str = "#include <stdio.h>
#include <stdlib.h>
void draw();
#define STBTE_DRAW_RECT draw
#define STBTE_DRAW_TILE draw";

/// Each library, with what must precede its implementation.
const LIBRARIES: [(&str, &str); 21] = [
    ("c_lexer", ""),
    ("connected_components", "#define STBCC_GRID_COUNT_X_LOG2 8\n#define STBCC_GRID_COUNT_Y_LOG2 8"),
    ("divide", ""),
    ("ds", ""),
    ("dxt", "#include <string.h>"),
    ("easy_font", ""),
    ("herringbone_wang_tile", "struct stbhw__process;"),
    ("hexwave", ""),
    ("image", ""),
    ("image_resize", ""),
    ("image_write", ""),
    ("include", ""),
    ("leakcheck", ""),
    ("perlin", ""),
    ("rect_pack", ""),
    ("sprintf", ""),
    ("textedit", TEXT_EDIT),
    ("tilemap_editor", TILEMAP_EDITOR),
    ("truetype", ""),
    ("vorbis", "#include <alloca.h>"),
    ("voxel_render", "#define STBVOX_CONFIG_MODE 0"),
];

fn exported_symbols(object: &Path) -> BTreeSet<String> {
    let bytes = fs::read(object).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let exported = file.symbols().filter(|symbol| symbol.is_global() && !symbol.is_undefined());
    exported.map(|symbol| symbol.name().unwrap().to_owned()).collect()
}

#[test]
fn every_library_compiles() {
    for (name, prelude) in LIBRARIES {
        let source = format!(
            "{prelude}\n#define STB_{}_IMPLEMENTATION\n#include \"/usr/include/stb/stb_{name}.h\"\n",
            name.to_uppercase()
        );
        // These two have only static functions, which would be dropped unused.
        let users = match name {
            "easy_font" => "void *use = stb_easy_font_print;",
            "textedit" => "void *use[] = {stb_textedit_key, stb_textedit_click, stb_textedit_paste};",
            _ => "",
        };
        let (scratch, source) = (Scratch::new(), source + users);
        let expected = exported_symbols(&scratch.clang_object("reference", &source, &["-O0"]));
        assert!(!expected.is_empty(), "stb_{name} defines nothing");
        assert_eq!(expected, exported_symbols(&scratch.hexweave_object(name, &c_to_ir(&source, FRONT_END), &[])));
    }
}
