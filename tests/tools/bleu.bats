#!/usr/bin/env bats
# ckpt-eval --task bleu, mostly on texts small enough to count by hand.

load helpers

bleu() {
    ckpt-eval --task bleu "$@"
}

# score NAME TRANSLATION REFERENCE [OPTION...]
score() {
    printf '%s\n' "$3" >reference
    printf '%s\n' "$2" | bleu --ref reference "${@:4}" | sed -n "s/^$1\t//p"
}

# is FORMULA VALUE
is() {
    near "$(awk "BEGIN { printf \"%.7f\", $1 }")" "$2" 2e-6
}

@test "the references themselves score 100, and nothing in common scores 0" {
    printf 'one two three four\n\nfünf\n' >reference
    [[ $(bleu --ref reference reference) == $'bleu\t100.000000\nchrf\t100.000000' ]]
    [[ $(printf 'x y z x\n\n\n' | bleu --ref reference --json) == '{"bleu": 0.000000, "chrf": 0.000000}' ]]
    [[ $(printf '\n\n\n' | bleu --ref reference --json) == '{"bleu": 0.000000, "chrf": 0.000000}' ]]
}

@test "BLEU is the mean precision, with repeats clipped, gaps smoothed and brevity punished" {
    is '100 * (4/5 * 3/4 * 2/3 * 1/2) ^ 0.25' "$(score bleu 'a b c d x' 'a b c d e')"
    is '100 * (2/4 * 0.5/3 * 0.25/2 * 0.125/1) ^ 0.25' "$(score bleu 'a a a a' 'a b a c')"
    is '100 * exp(1 - 6/4)' "$(score bleu 'a b c d' 'a b c d e f')"
    is 0 "$(score bleu 'a b c' 'a b c')"
}

@test "counts are added over the lines before they are divided" {
    is '100 * (5/6 * 3/4 * 2/2 * 1/1) ^ 0.25' "$(score bleu $'a b c d\ne x' $'a b c d\ne f')"
}

@test "chrF counts characters, not bytes or spaces, and weighs recall four times" {
    # Two orders: precision is 1, and recall the mean of 2/3 and 1/2.
    is '100 * 5 * 7/12 / (4 + 7/12)' "$(score chrf 'ä ö' 'äöü')"
    is '100 * 5 * 7/12 / (4 * 7/12 + 1)' "$(score chrf 'äöü' $'ä\xc2\xa0ö')"
}

@test "13a parts punctuation, but not within numbers and words" {
    is 100 "$(score bleu '(Hi),"you"&amp;me: 3-4.' '( Hi ) , " you " & me : 3 - 4 .')"
    for word in 1,000.5 "it's" well-known «so»; do
        is '100 * (4/5 * 3/4 * 2/3 * 1/2) ^ 0.25' "$(score bleu "a b c d $word" 'a b c d e')"
    done
    is '100 * (4/5 * 3/4 * 2/3 * 1/2) ^ 0.25' "$(score bleu 'a b c d e.' 'a b c d e' --tokenize none)"
}

@test "--lowercase knows more than ASCII" {
    is 0 "$(score bleu 'Ä ΟΔΟΣ Σ İ' 'ä οδος σ i̇')"
    is 100 "$(score bleu 'Ä ΟΔΟΣ Σ İ' 'ä οδος σ i̇' --lowercase)"
    is 100 "$(score chrf 'Ä ΟΔΟΣ Σ İ' 'ä οδος σ i̇' --lowercase)"
}

@test "of several references, any may match, and the nearest in length sets the length" {
    echo 'b c d e x x x x' >other
    is 100 "$(score bleu 'a b c d e' 'a b c d' --ref other)"
    is 100 "$(score chrf 'b c d e x x x x' 'a b c d' --ref other)"
}

@test "an awkward corpus has the scores recorded from sacreBLEU" {
    local recorded=$BATS_TEST_DIRNAME/../recorded/bleu rows=0
    while read -r bleu chrf tokenize lowercase; do
        bleu --ref "$recorded-references" --tokenize "$tokenize" ${lowercase:+"$lowercase"} \
            "$recorded-translations" | cmp - <(printf 'bleu\t%s\nchrf\t%s\n' "$bleu" "$chrf")
        ((++rows))
    done <"$recorded-scores"
    ((rows == 4))
}

@test "sample's escapes are undone in the translations, unless they are --raw" {
    is 100 "$(score chrf 'a\tb\nc\rd \\n \x' 'a b c d \n \x' 2>notes)"
    grep -q 'undid backslash escapes in 1 ' notes
    is 100 "$(score chrf 'C:\new' 'C:\new' --raw)"
}

@test "CRLF, a byte-order mark, gzip and a missing last newline change nothing" {
    printf 'a b c d x\ne f\n' >translations
    printf 'a b c d e\ne g\n' >reference
    printf '\xef\xbb\xbfa b c d e\r\ne g' | gzip >saved.gz
    bleu --ref reference translations >clean
    bleu --ref saved.gz <translations | cmp - clean
    printf '\xef\xbb\xbfa b c d x\r\ne f' | gzip | bleu --ref reference | cmp - clean
}

@test "bytes that are not UTF-8 are mistakes in a translation, and refused in a reference" {
    is '100 * (4/5 * 3/4 * 2/3 * 1/2) ^ 0.25' "$(score bleu $'a b c d \xe4' 'a b c d ä' 2>notes)"
    grep -q 'not UTF-8' notes
    printf 'a\n\xe4\n' >latin1
    fails 1 '^ckpt-eval: latin1:2: the text is not UTF-8' bleu --ref latin1 latin1
}

@test "blank lines may be left over at the end of any text" {
    printf 'a b c d e\nf g h i\n' >reference
    printf 'a b c d x\nf g h i\n' >translation
    bleu --ref reference translation >expected
    bleu --ref <(cat reference && echo) translation | cmp - expected
    bleu --ref reference --ref <(cat reference && printf '\r\n \n') translation | cmp - expected
    (cat translation && echo) | bleu --ref reference | cmp - expected
    (cat reference && printf '\nj\n') >longer
    fails 1 'translation has 2 lines, but longer has 4$' bleu --ref longer translation
    fails 1 'no translations' bleu --ref /dev/null <<<''
}

@test "texts that cannot be compared are refused" {
    seq 5 >five
    seq 3 >three
    fails 1 'stdin has 5 lines, but three has 3$' bleu --ref five --ref three < <(seq 5)
    fails 1 'three has 3 lines, but five has 5$' bleu --ref five three
    fails 1 'stdin has 0 lines, but five has 5$' bleu --ref five </dev/null
    fails 1 'no translations' bleu --ref /dev/null </dev/null
    head -c 1048577 /dev/zero | tr '\0' a >long
    fails 1 'long:1: .* limit of 1 MiB' bleu --ref five long
    tok five >stream
    fails 1 'a token stream' bleu --ref five stream
    fails 2 'needs reference translations' bleu five
    fails 2 'no checkpoint' bleu --ref five best.safetensors
    fails 2 'only one .* standard input' bleu --ref - <five
    fails 2 'ref does not apply to --task loss' ckpt-eval --ref five best.safetensors
    fails 2 'context does not apply to --task bleu' bleu --ref five --context 8 five
}
