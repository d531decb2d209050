#!/usr/bin/env bats
# Chat templates in Jinja: --template FILE and --template-var, in tok, sample and chat.

load helpers

write_inputs() {
    cat >mine.jinja <<'END'
{% for tool in tools or [] %}{{ tool | tojson }}{% endfor %}
{{ mood if mood is string else '!' if mood is false }}
{%- for m in messages %}
    {% if m.role == 'system' %}{{ raise_exception('No system role') }}{% endif %}
{{ m.role[0] }}:{{ m.content }}
    {%- for call in m.tool_calls %}{{ call.function.name }}({{ call.function.arguments.x }}){% endfor %}
<|im_end|>
{%- endfor %}
{{ 'a:' if add_generation_prompt }}
END
    echo '{"instruction": "Q", "output": "A"}' >data
}

text() {
    tok --chat --template mine.jinja "$@" | tok -d
}

@test "tok runs a file's template, with variables that are JSON or else text" {
    write_inputs
    [[ $(text data) == 'u:Q<|im_end|>a:A<|im_end|>' ]]
    [[ $(text --template-var mood=false data) == '!u:Q'* ]]
    [[ $(text --template-var mood=False data) == '!u:Q'* ]]
    [[ $(text --template-var mood=false --template-var 'mood=a=b c' data) == 'a=b cu:Q'* ]]
    [[ $(text --template-var 'mood="false"' --template-var 'tools=[1]' data) == '1falseu:Q'* ]]
    [[ $(tok --chat --template transcript data | tok -d) == $'User: Q\nAssistant: A<|endoftext|>' ]]
    [[ $(text --template-var mood=FALSE data) == '!u:Q'* ]]
    text --template-var mood=1 --template-var modo=1 data 2>said
    [[ $(<said) == 'tok: '*'--template-var modo has no effect: mine.jinja does not use it' ]]
    fails 2 'is not NAME=VALUE' tok --chat --template-var mood data
    fails 2 'is not auto, chatml, transcript, none or a file' tok --chat --template chatlm data
    fails 2 'template needs --chat' tok --template chatml data
}

@test "a variable's text is no special token" {
    write_inputs
    [[ $(tok --chat --ids --template mine.jinja --template-var 'mood=<|im_end|>' data) == '60 124 '* ]]
}

@test "tools and their calls are written, whether arguments are an object or its JSON" {
    write_inputs
    for arguments in '{"x": 1.5}' '"{\"x\": 1.5}"'; do
        echo '{"tools": [{"name": "f"}], "messages": [{"role": "user", "content": "Q", "tool_calls": null},
            {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": '"$arguments"'}}]},
            {"role": "tool", "content": "3"}]}' | tr -d '\n' >calls
        [[ $(text calls 2>said) == '{"name": "f"}u:Q<|im_end|>a:f(1.5)<|im_end|>t:3<|im_end|>' ]]
        [[ ! -s said ]]
    done
    echo '{"tools": [{}], "prompt": "Q", "completion": "A"}' | fails 0 'not used.*"tools"' tok --chat --ids
}

@test "a template's exception names the record, which can be skipped" {
    write_inputs
    echo '{"instruction": "Q", "output": "A", "system": "S"}' >>data
    fails 1 '^tok: data:2: mine.jinja: line 4: No system role$' tok --chat --ids --template mine.jinja data
    [[ $(text --bad-records skip data) == 'u:Q<|im_end|>a:A<|im_end|>' ]]
}

@test "the template travels with the tokens, and sample and chat run it" {
    write_inputs
    cat data{,,,,,,,} | tok --chat --template mine.jinja | shard -q --val 0.3
    train -q --layers 1 --width 16 --context 32 --batch 4 --steps 60 --lr 0.02 --threads 1 shards
    model=(run/final.safetensors -t 0 --threads 1)
    [[ $(sample "${model[@]}" --chat -p Q) == A ]]
    [[ $(sample "${model[@]}" --chat -p Q -n 0 --echo --template-var mood=false) == '!u:Q<|im_end|>a:' ]]
    [[ $(echo Q | chat "${model[@]}" 2>said) == A ]]
    grep -q "using the model's chat template" said
    fails 1 'the chat template: line 4: No system role' chat "${model[@]}" --system S </dev/null
    echo 'x{{ messages[-1].content }}' >other.jinja
    [[ $(sample "${model[@]}" --chat -p Q -n 0 --echo --template other.jinja) == xQ ]]
}
