/* The page in gnuplot's language: its size, the table at its top, and a place for each chart. */
#include "train-plot/figure.h"

#include "base/size.h"
#include "base/utf8.h"
#include "common/escape.h"

/* In pixels. */
enum {
    PAGE_WIDTH = 1440,
    EDGE = 24,
    TABLE_LINE = 24,
    CHARACTER = 8, /* a little more than the usual width */
    NAME_LEFT = 70,
    AXIS_LEFT = 76,
    AXIS_BELOW = 62,
    TITLE_ABOVE = 42,
    COLOUR_BOX = 56
};

enum {
    NAME_LIMIT = 48, /* characters that fit left of the numbers */
    COLUMN_GAP = 3
};

static const char CHART_STYLE[] =
    "set border 3 linecolor '#707070'\n"
    "set tics nomirror out scale 0.5, 0 textcolor '#404040'\n"
    "set grid linetype 1 linecolor '#e8e8e8'\n"
    "set title font 'sans Bold,%d' offset 0, -0.4\n"
    "set xlabel offset 0, 0.4 textcolor '#404040'\n"
    "set key top right samplen 2.5 spacing 1.2\n"
    "set palette defined (0 '#440154', 1 '#3b528b', 2 '#21918c', 3 '#5ec962', 4 '#e5d819')\n";

typedef struct layout {
    int columns, rows;
    int table_height, cell_width, cell_height, height;
    int font_size; /* cairo's is in points, and SVG's in pixels */
} layout;

/* In characters. The table's columns have the rest of a line. */
static size_t names_width(const figure *page)
{
    size_t width = strlen("run");
    for (size_t i = 0; i < page->run_count; i++)
        width = tn_max(width, strlen(page->runs[i].name));
    return tn_min(width, NAME_LIMIT + strlen("..."));
}

static size_t end_of_block(const figure *page, size_t first)
{
    size_t line = (PAGE_WIDTH - NAME_LEFT - EDGE) / CHARACTER;
    return block_end(&page->numbers, first, line - names_width(page), COLUMN_GAP);
}

static int block_height(const figure *page)
{
    return TABLE_LINE * ((int)page->run_count + 1) + TABLE_LINE / 4;
}

static layout lay_out(const figure *page)
{
    int count = (int)page->chart_count;
    layout at = {.columns = count == 4 ? 2 : (int)tn_min(page->chart_count, 3)};
    at.rows = (count + at.columns - 1) / at.columns;
    at.table_height = EDGE + TABLE_LINE / 2; /* with the caption */
    for (size_t first = 0; first < page->numbers.column_count; first = end_of_block(page, first))
        at.table_height += block_height(page);
    at.cell_width = PAGE_WIDTH / at.columns;
    at.cell_height = at.columns == 1 ? 640 : at.columns == 2 ? 440 : 330;
    at.height = at.table_height + at.rows * at.cell_height;
    at.font_size = page->medium == PNG ? 10 : 13;
    return at;
}

/* The runs of a sweep differ at the end of their names, so a long one loses its start. */
static size_t start_of_suffix(tn_span text)
{
    size_t at = text.size;
    for (size_t width = 0; at > 0 && width < NAME_LIMIT;) {
        uint8_t byte = (uint8_t)text.data[--at];
        if (!utf8_is_continuation((char)byte))
            width += byte >= 0xe3 ? 2 : 1; /* East Asian characters and emoji are wide */
    }
    return at;
}

/* What gnuplot would pass into an SVG as markup, or XML does not allow, and what to give it. */
static const char *svg_escape(uint32_t code)
{
    return code == '&'                        ? "&#x26;"
           : code == '>'                      ? "&#x3e;"
           : code == 0xfffe || code == 0xffff ? "&#xfffd;"
                                              : NULL;
}

/* Every byte becomes an octal escape. gnuplot looks for quotes, backquotes and macros before it
 * undoes those, so none of it is ever taken for a command.
 */
tn_status write_string(const figure *page, const char *name, tn_buffer *to)
{
    TN_SCOPED(tn_buffer) shown = {0};
    TN_TRY(append_escaped(&shown, tn_span_of(name), ESCAPE_SEPARATORS | ESCAPE_UNPRINTABLE));
    tn_span text = tn_buffer_span(&shown);
    size_t at = start_of_suffix(text);
    TN_TRY(tn_buffer_print(to, "\"%s", at > 0 ? "..." : ""));
    while (at < text.size) {
        uint32_t code;
        tn_span character = {text.data + at, utf8_decode(text, at, &code)};
        at += character.size;
        if (page->medium == SVG && svg_escape(code))
            character = tn_span_of(svg_escape(code));
        for (size_t i = 0; i < character.size; i++)
            TN_TRY(tn_buffer_print(to, "\\%03o", (uint8_t)character.data[i]));
    }
    return tn_buffer_print(to, "\"");
}

/* The line and the point that stand for a run, and its name. */
static tn_status write_legend(const figure *page, size_t run, int y, tn_buffer *to)
{
    TN_TRY(tn_buffer_print(to,
                           "set arrow from screen x(%d), y(%d) to screen x(%d), y(%d) nohead "
                           "linewidth 2 linecolor '#%06x'\n",
                           EDGE, y, EDGE + 34, y, run_colour(run)));
    TN_TRY(tn_buffer_print(
        to, "set label '' at screen x(%d), y(%d) point pointtype %d linecolor '#%06x'\nset label ",
        EDGE + 17, y, run_point_type(run), run_colour(run)));
    TN_TRY(write_string(page, page->runs[run].name, to));
    return tn_buffer_print(to, " at screen x(%d), y(%d) noenhanced\n", NAME_LEFT, y);
}

static tn_status write_column(const figure *page, size_t column, int right, int top, tn_buffer *to)
{
    for (size_t row = 0; row <= page->run_count; row++) {
        TN_TRY(tn_buffer_print(to, "set label "));
        TN_TRY(write_string(page, table_cell(&page->numbers, row, column).text, to));
        TN_TRY(tn_buffer_print(to, " at screen x(%d), y(%d) right noenhanced%s\n", right,
                               row == 0 ? top - 2 : top + TABLE_LINE * (int)row,
                               row == 0 ? " font bold" : ""));
    }
    return TN_OK;
}

static tn_status write_block(const figure *page, size_t first, int top, tn_buffer *to)
{
    TN_TRY(tn_buffer_print(to, "set label 'run' at screen x(%d), y(%d) font bold\n", NAME_LEFT,
                           top - 2));
    int rule = top + TABLE_LINE / 2 - 1;
    TN_TRY(tn_buffer_print(
        to,
        "set arrow from screen x(%d), y(%d) to screen x(%d), y(%d) nohead linecolor '#b0b0b0'\n",
        EDGE, rule, PAGE_WIDTH - EDGE, rule));
    for (size_t run = 0; run < page->run_count; run++)
        TN_TRY(write_legend(page, run, top + TABLE_LINE * ((int)run + 1), to));
    size_t used = names_width(page), end = end_of_block(page, first);
    for (size_t column = first; column < end; column++) {
        used += COLUMN_GAP + column_width(&page->numbers, column);
        TN_TRY(write_column(page, column, NAME_LEFT + CHARACTER * (int)used, top, to));
    }
    return TN_OK;
}

static tn_status write_table(const figure *page, layout at, tn_buffer *to)
{
    TN_TRY(tn_buffer_print(to, "bold = 'sans Bold,%d'\n", at.font_size));
    int top = EDGE;
    for (size_t first = 0; first < page->numbers.column_count; first = end_of_block(page, first)) {
        TN_TRY(write_block(page, first, top, to));
        top += block_height(page);
    }
    return tn_buffer_print(to, "set label '%s' at screen x(%d), y(%d) textcolor '#707070'\n",
                           TABLE_CAPTION, NAME_LEFT, top - TABLE_LINE / 4);
}

static tn_status write_margins(const figure *page, layout at, size_t index, tn_buffer *to)
{
    int left = (int)index % at.columns * at.cell_width;
    int right = left + at.cell_width - EDGE;
    int top = at.table_height + (int)index / at.columns * at.cell_height;
    int bottom = top + at.cell_height - AXIS_BELOW;
    if (page->charts[index].curves[0].kind == SCATTER) {
        right -= COLOUR_BOX;
        TN_TRY(tn_buffer_print(
            to, "set colorbox user origin screen x(%d), y(%d) size screen x(12), 1 - y(%d)\n",
            right + 10, bottom, bottom - top - TITLE_ABOVE));
    }
    return tn_buffer_print(to,
                           "set lmargin at screen x(%d)\nset rmargin at screen x(%d)\n"
                           "set tmargin at screen y(%d)\nset bmargin at screen y(%d)\n",
                           left + AXIS_LEFT, right, top + TITLE_ABOVE, bottom);
}

static tn_status write_picture(const figure *page, tn_buffer *data, tn_buffer *to)
{
    layout at = lay_out(page);
    TN_TRY(tn_buffer_print(to,
                           "set encoding utf8\nset terminal %s size %d, %d noenhanced "
                           "font 'sans,%d' background 'white'\n",
                           page->medium == PNG ? "pngcairo" : "svg", PAGE_WIDTH, at.height,
                           at.font_size));
    /* From pixels, counted from the top left, to gnuplot's fractions of the page. */
    TN_TRY(tn_buffer_print(to, "x(pixel) = pixel / %d.0\ny(pixel) = 1 - pixel / %d.0\n", PAGE_WIDTH,
                           at.height));
    TN_TRY(tn_buffer_print(to, "set multiplot\n"));
    TN_TRY(write_table(page, at, to));
    for (size_t i = 0; i < page->chart_count; i++) {
        TN_TRY(tn_buffer_print(to, CHART_STYLE, at.font_size + 1));
        TN_TRY(write_margins(page, at, i, to));
        TN_TRY(write_panel(page, &page->charts[i], data, to));
        TN_TRY(tn_buffer_print(to, "reset\n"));
    }
    return tn_buffer_print(to, "unset multiplot\n");
}

/* One chart under another. */
static tn_status write_text(const figure *page, tn_buffer *data, tn_buffer *to)
{
    TN_TRY(tn_buffer_print(to, "set terminal dumb size %zu, %zu nofeed noenhanced\n",
                           page->text_width, page->text_height));
    for (size_t i = 0; i < page->chart_count; i++) {
        TN_TRY(tn_buffer_print(to, "reset\nset border 3 back\nset tics nomirror scale 0\n"));
        TN_TRY(write_panel(page, &page->charts[i], data, to));
    }
    return TN_OK;
}

tn_status write_page(const figure *page, tn_buffer *script)
{
    TN_SCOPED(tn_buffer) commands = {0};
    TN_TRY((page->medium == TERMINAL ? write_text : write_picture)(page, script, &commands));
    return tn_buffer_append(script, commands.data, commands.size);
}
