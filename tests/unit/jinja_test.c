/* The Jinja interpreter. Expected texts are what Jinja gives with transformers' settings. */
#include "unit/unit.h"

#include "jinja/jinja.h"

#include <stdlib.h>

static const char variables_json[] =
    "{\"text\": \" Hé, you \", \"huge\": 123456789012345678901234567890, \"numbers\": [3, 1, 2],"
    " \"table\": {\"b\": 1.0, \"a\": [null, true, \"é\\n\"], \"items\": {}},"
    " \"rows\": [{\"k\": \"b\", \"n\": 1}, {\"k\": \"A\", \"n\": 2}, {\"n\": 3}]}";

/* If `shown` has marks, each run of bytes with one of them is put between [ and ]. */
static tn_status render(const char *source, uint8_t shown, tn_buffer *out)
{
    TN_OWNED(jinja_template) *parsed = NULL;
    TN_OWNED(tn_json) *json = NULL;
    TN_SCOPED(jinja_run) run = {0};
    jinja_value variables;
    jinja_text text;
    assert_ok(tn_json_parse(tn_span_of(variables_json), NULL, &json));
    assert_ok(jinja_import_json(&run, json, JINJA_DATA, &variables));
    TN_TRY(jinja_parse(tn_span_of(source), &parsed));
    TN_TRY(jinja_render(parsed, &run, variables.list, &text));
    bool was_marked = false;
    for (size_t at = 0; at <= text.size; at++) {
        bool is_marked = at < text.size && (text.marks[at] & shown);
        assert_ok(tn_buffer_append(out, is_marked ? "[" : "]", is_marked != was_marked));
        assert_ok(tn_buffer_append(out, jinja_span(text).data + at, at < text.size));
        was_marked = is_marked;
    }
    return TN_OK;
}

static void assert_marks(const char *source, uint8_t shown, const char *expected)
{
    TN_SCOPED(tn_buffer) out = {0};
    assert_ok(render(source, shown, &out));
    assert_string_equal(out.data, expected);
}

static void assert_renders(const char *source, const char *expected)
{
    assert_marks(source, 0, expected);
}

static void assert_rejects(const char *source, tn_status status, const char *words)
{
    TN_SCOPED(tn_buffer) out = {0};
    assert_fails(render(source, 0, &out), status, words);
}

TEST(tags_strip_whitespace_as_transformers_sets_them_to)
{
    assert_renders("  {% if 1 %}\r\n  a {# c #}\n {{ 1 }}\n\t{% endif %}\nb\n", "  a  1\nb");
    assert_renders("a \n{{- 1 -}}\n b {%- if 1 -%} c{% endif +%}\n {%+ if 1 %}{% endif %}",
                   "a1bc\n ");
    assert_renders("{{ {'a': {'b': '}}'}}['a'].b }}{{ 'x' \"\\u00e9\\101\\q\\n\" }}", "}}xéA\\q\n");
}

TEST(operators_are_pythons_with_jinjas_precedence)
{
    assert_renders("{{ -7 // 2, -7 % 2, 7 / 2, 2 ** 3 ** 2, true + 1 }}", "(-4, 1, 3.5, 64, 2)");
    assert_renders("{{ 2 * 3 ~ 4, 'ab' * 2, [1] + [2], -1 | abs }}", "('64', 'abab', [1, 2], 1)");
    assert_renders("{{ 1 < 2 < 2, 0 or 'x', '' and 1, 'a' not in table }}",
                   "(False, 'x', '', False)");
    assert_renders("{{ text[2], text[-4:-1], numbers[::-1], numbers[5] is defined }}",
                   "('é', 'you', [2, 1, 3], False)");
    assert_renders("{{ table.items is mapping, table['items'] is mapping }}", "(False, True)");
}

TEST(values_print_as_in_python)
{
    assert_renders("{{ table }}", "{'b': 1.0, 'a': [None, True, 'é\\n'], 'items': {}}");
    assert_renders("{{ [1e16, 1e-5, 0.1 + 0.2, \"it's\", '\\xa0', (1,)] }}{{ missing }}",
                   "[1e+16, 1e-05, 0.30000000000000004, \"it's\", '\\xa0', (1,)]");
    assert_renders("{{ table | tojson }}",
                   "{\"b\": 1.0, \"a\": [null, true, \"é\\n\"], \"items\": {}}");
    assert_renders("{{ {'b': ['😀'], 'a': []} | tojson(true, indent=1, sort_keys=true) }}",
                   "{\n \"a\": [],\n \"b\": [\n  \"\\ud83d\\ude00\"\n ]\n}");
    assert_renders("{{ '<' | safe + '<' }}", "<&lt;");
}

TEST(strings_have_pythons_methods)
{
    assert_renders("{{ text.split(), text.split(',', 1), text.strip(' Hu') }}",
                   "(['Hé,', 'you'], [' Hé', ' you '], 'é, yo')");
    assert_renders("{{ 'aß é'.upper(), 'aB c'.title(), 'ab'.replace('', '-') }}",
                   "('ASS É', 'Ab C', '-a-b-')");
    assert_renders("{{ text.endswith(('x', 'u ')), text.find('y'), '{{{}}}'.format(1) }}",
                   "(True, 5, '{1}')");
}

TEST(filters_select_map_and_sort)
{
    assert_renders("{{ rows | selectattr('k', 'defined') | sort(attribute='k') | join('-', 'n') }}",
                   "2-1");
    assert_renders("{{ rows | map(attribute='k', default='a') | unique | map('upper') | list }}",
                   "['B', 'A']");
    assert_renders("{{ numbers | max, numbers | sum, (table | dictsort | first)[0] }}",
                   "(3, 6, 'a')");
    assert_renders("{{ '1.9' | int, 'x' | int, '' | default(1, true), 'a\n\nb' | indent(1) }}",
                   "(1, 0, 1, 'a\\n\\n b')");
    assert_renders("{% set g = numbers | reject('odd') %}{{ g | list, g | list, g and 1 }}",
                   "([2], [], 1)");
}

TEST(loops_and_macros_have_scopes_of_their_own)
{
    assert_renders("{% set x = 0 %}{% set ns = namespace(x=0) %}{% for n in numbers %}{{ x }}"
                   "{% set x = n %}{% set ns.x = ns.x + n %}{% endfor %}{{ x }}{{ ns.x }}",
                   "00006");
    assert_renders("{% for n in numbers if n < 3 %}{{ loop.index, loop.last, loop.nextitem | d(0) "
                   "}}{% endfor %}",
                   "(1, False, 2)(2, True, 0)");
    assert_renders(
        "{% for n in range(9) %}{% if n == 1 %}{% continue %}{% elif n == 3 %}{% break %}"
        "{% endif %}{{ n }}{% endfor %}{% for k, v in {} | items %}{% else %}!{% endfor %}",
        "02!");
    assert_renders(
        "{% macro m(n, end='.') %}{{ n ~ m(n - 1, end=end) if n else end }}{% endmacro %}"
        "{% set s | upper %}{{ m(2) }}{{ m(0, 'x') }}{% endset %}{{ s }}",
        "21.X");
    assert_renders("{% set a = 'x' + 'y' %}{% set b = a + '1' %}{{ a + '2', b, a }}",
                   "('xy2', 'xy1', 'xy')");
}

TEST(data_stays_marked_through_every_operation)
{
    assert_marks("{{ ('<' + text | trim ~ '>')[:3] | upper }}", JINJA_DATA, "<[HÉ]");
    assert_marks("{{ text.replace(', ', '|').split() | join }}", JINJA_DATA, "[Hé]|[you]");
    assert_marks("{{ {'k': table.a[2]} | tojson }}", JINJA_DATA, "{\"k\": \"[é\\n]\"}");
    assert_marks("{% macro m(k) %}<{{ k }}>{% endmacro %}{{ m(table | first) }}", JINJA_DATA,
                 "<[b]>");
    assert_marks("{{ '<{}>'.format(text[::-1][1]) }}{{ strftime_now(rows[0].k) }}", JINJA_DATA,
                 "<[u]>[b]");
    assert_marks("a{% generation %}b{{ 1 }}{% endgeneration %}c", JINJA_GENERATED, "a[b1]c");
}

TEST(the_date_is_fixed_unless_source_date_epoch_gives_one)
{
    unsetenv("SOURCE_DATE_EPOCH");
    assert_renders("{{ strftime_now('%d %b %Y') }}", "01 Jan 2025");
    setenv("SOURCE_DATE_EPOCH", "86400", 1);
    assert_renders("{{ strftime_now('%Y-%m-%d') }}", "1970-01-02");
    setenv("SOURCE_DATE_EPOCH", "today", 1);
    assert_rejects("{{ strftime_now('%Y') }}", TN_ERROR_DATA, "SOURCE_DATE_EPOCH");
    unsetenv("SOURCE_DATE_EPOCH");
}

TEST(what_is_lacking_is_refused_by_name_with_its_line)
{
    assert_rejects("\n{% include 'secret' %}", TN_ERROR_UNSUPPORTED, "line 2: the tag 'include'");
    assert_rejects("\n\n{{ 1 | round }}", TN_ERROR_UNSUPPORTED, "line 3: the filter 'round'");
    assert_rejects("{{ text.zfill(3) }}", TN_ERROR_UNSUPPORTED, "the method 'zfill'");
    assert_rejects("{{ '%s' % 1 }}", TN_ERROR_UNSUPPORTED, "with '%'");
    assert_rejects("{{ table.items }}", TN_ERROR_UNSUPPORTED, "printing a function");
    assert_rejects("{{ huge }}", TN_ERROR_UNSUPPORTED, "beyond 64 bits");
    assert_rejects("{{ 2 ** 64 }}", TN_ERROR_UNSUPPORTED, "beyond 64 bits");
    assert_renders("{{ 1 | round if false }}{{ text.__class__ }}", "");
}

TEST(a_wrong_template_says_where_and_why)
{
    assert_rejects("\n{{ raise_exception('No ' ~ 1) }}", TN_ERROR_DATA, "line 2: No 1");
    assert_rejects("{{ missing.x }}", TN_ERROR_DATA, "'missing' is undefined");
    assert_rejects("{{ 'a' + 1 }}", TN_ERROR_DATA, "a string and an integer");
    assert_rejects("{{ numbers.append(1) }}", TN_ERROR_DATA, "'append' is undefined");
    assert_rejects("{% if 1 %}\n{% endfor %}", TN_ERROR_DATA, "line 2: expected 'endif'");
    assert_rejects("{{ 'a }}", TN_ERROR_DATA, "never closed");
    assert_rejects("{% break %}", TN_ERROR_DATA, "outside a loop");
}

TEST(a_runaway_template_meets_a_limit)
{
    assert_rejects("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", TN_ERROR_DATA, "500 levels");
    assert_rejects("{{ ('x' * 10000) * 10000 }}", TN_ERROR_DATA, "8 MiB of text");
    assert_rejects("{{ [1] * 10 ** 9 }}", TN_ERROR_DATA, "MiB of memory");
    assert_rejects(
        "{% set s = 'x' * 10 ** 6 %}{% for i in range(10 ** 5) %}{{ 'y' in s }}{% endfor %}",
        TN_ERROR_DATA, "steps");
    char deep[2000] = "{{ ";
    memset(deep + 3, '(', sizeof deep - 4);
    assert_rejects(deep, TN_ERROR_DATA, "500 levels");
}

TEST(appending_in_a_loop_takes_linear_memory)
{
    assert_renders("{% set ns = namespace(s='', l=[]) %}{% for i in range(20000) %}"
                   "{% set ns.s = ns.s + '0123456789' %}{% set ns.l = ns.l + [i] %}{% endfor %}"
                   "{{ ns.s | length, ns.l | length }}",
                   "(200000, 20000)");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tags_strip_whitespace_as_transformers_sets_them_to),
        cmocka_unit_test(operators_are_pythons_with_jinjas_precedence),
        cmocka_unit_test(values_print_as_in_python),
        cmocka_unit_test(strings_have_pythons_methods),
        cmocka_unit_test(filters_select_map_and_sort),
        cmocka_unit_test(loops_and_macros_have_scopes_of_their_own),
        cmocka_unit_test(data_stays_marked_through_every_operation),
        cmocka_unit_test(the_date_is_fixed_unless_source_date_epoch_gives_one),
        cmocka_unit_test(what_is_lacking_is_refused_by_name_with_its_line),
        cmocka_unit_test(a_wrong_template_says_where_and_why),
        cmocka_unit_test(a_runaway_template_meets_a_limit),
        cmocka_unit_test(appending_in_a_loop_takes_linear_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
