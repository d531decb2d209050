/* Choosing how a conversation is put to a model. */
#include "common/template.h"

tn_span system_prompt(const template_request *request)
{
    return request->system ? tn_span_of(request->system) : (tn_span){0};
}

tn_status choose_style(const loaded_model *loaded, tn_chat_format format, tn_chat_style *style)
{
    if (format == TN_CHAT_AUTO && tn_vocab_chat_template(loaded->vocab).size == 0)
        return tn_fail(
            TN_ERROR_UNSUPPORTED,
            "%s: has no chat template; train it on conversations, or choose a --template",
            loaded->path);
    TN_TRY_AT(tn_chat_style_of(loaded->vocab, format, style), "%s", loaded->path);
    return TN_OK;
}
