/* Which bytes of a rendered conversation the assistant would have written.
 *
 * A template's generation blocks say so. Without them, a reply's turn is what the template output
 * while its loop was at that message. The targets begin where the turn stops following the
 * generation prompt, and end with its last special token. That takes one rendering, and holds for
 * templates that write a turn differently once others follow it, as comparing prefixes would not.
 */
#include "chat/rendering.h"

#include "tokenizer/prompt.h"

enum {
    OPENING_LIMIT = 256 /* bytes of the generation prompt that are searched for */
};

/* The end of the longest start of the generation prompt in the text from `start` to `end`. Other
 * text may come before it, such as a default system prompt. */
static size_t skip_opening(const tn_rendering *rendering, size_t start, size_t end)
{
    tn_span opening = tn_buffer_span(&rendering->template->opening);
    size_t longest = 0, after = start;
    for (size_t at = start; at + longest < end && longest < opening.size && longest < OPENING_LIMIT;
         at++) {
        size_t size = 0;
        while (size < opening.size && at + size < end &&
               rendering->text.data[at + size] == opening.data[size])
            size++;
        if (size > longest) {
            longest = size;
            after = at + size;
        }
    }
    return after;
}

/* The turn is from `start` to `end`, and `last` is the last special token before its end, if any.
 */
static void mark_reply(tn_rendering *rendering, size_t start, size_t end, const special_token *last)
{
    jinja_text text = rendering->text;
    start = skip_opening(rendering, start, first_marked(text, start, end, FROM_REPLY));
    if (last && last->end > start && first_marked(text, last->end, end, FROM_REPLY) == end)
        end = last->end;
    for (size_t at = start; at < end; at++)
        if ((text.marks[at] & (JINJA_DATA | FROM_REPLY)) != JINJA_DATA)
            text.marks[at] |= TARGET;
}

static void mark_replies(tn_rendering *rendering)
{
    jinja_text text = rendering->text;
    size_t passed = 0;
    for (size_t start = 0, end;
         (start = first_marked(text, start, text.size, IN_REPLY)) < text.size; start = end) {
        end = start + 1;
        while (end < text.size && (text.marks[end] & (IN_REPLY | JINJA_ITEM_START)) == IN_REPLY)
            end++;
        while (passed < rendering->special_count && rendering->specials[passed].end <= end)
            passed++;
        mark_reply(rendering, start, end, passed > 0 ? &rendering->specials[passed - 1] : NULL);
    }
}

/* Some templates end a reply just outside its block or its turn. */
static void mark_following_ends(tn_rendering *rendering)
{
    uint8_t *marks = rendering->text.marks;
    size_t ended_at = 0;
    for (size_t i = 0; i < rendering->special_count; i++) {
        special_token token = rendering->specials[i];
        if (!tn_is_end_token(rendering->template->vocab, token.id))
            continue;
        if (token.start > ended_at && (marks[token.start - 1] & TARGET))
            for (size_t at = token.start; at < token.end; at++)
                marks[at] |= TARGET;
        ended_at = token.end;
    }
}

void rendering_mark_targets(tn_rendering *rendering)
{
    jinja_text text = rendering->text;
    if (!jinja_has_generation_blocks(rendering->template->program))
        mark_replies(rendering);
    for (size_t at = 0; at < text.size; at++)
        text.marks[at] &= text.marks[at] & IN_PROMPT ? ~TARGET : ~0;
    mark_following_ends(rendering);
}
