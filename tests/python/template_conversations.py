"""Variables for chat templates, which between them reach most branches of TRL's."""

ODD = " \u00a0Grüße, \"世界\" 🙂 <b>&'x'\\\t{{ 7 * 7 }}\r\n\u2003"

WEATHER = {
    "name": "get_weather",
    "description": 'Das Wetter in <Köln> & "elsewhere".\nIt\'s free.',
    "parameters": {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": "Its name, as in 東京."},
            "Unit": {"type": "string", "enum": ["°C", "°F"], "default": "°C"},
            "days": {"type": "array", "items": {"type": "integer"}, "nullable": True},
            "where": {
                "type": "object",
                "description": "Coordinates",
                "properties": {"x": {"type": "number", "minimum": -1.5e-7}},
                "required": ["x"],
            },
            "note": {"type": ["string", "null"], "description": ""},
        },
        "required": ["city"],
    },
    "return": {"type": "string", "description": "A forecast"},
}
CLOCK = {
    "name": "clock",
    "description": "The time.",
    "parameters": {"type": "object", "properties": {}},
}
TOOLS = [{"type": "function", "function": tool} for tool in (WEATHER, CLOCK)]
ARGUMENTS = {"city": ODD, "Übung": None, "days": [1, 2.5, True, "it's"], "where": {"x": 1e21}}


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


def call(number, name, arguments):
    function = {"name": name, "arguments": arguments}
    return {"id": f"call0000{number}", "type": "function", "function": function}


def result(number, name, content):
    return turn("tool", content, tool_call_id=f"call0000{number}", name=name)


def parts(*texts):
    return [{"type": "text", "text": text} if text else {"type": "image"} for text in texts]


SYSTEM, QUESTION = turn("system", "Be brief.\n"), turn("user", "Why?")
ANSWER = turn("assistant", "Because.")
THOUGHT = turn("assistant", "\nSo.", reasoning_content="\nHm, é.\n", thinking="\nHm, é.\n")
ONE_CALL = [
    turn("assistant", "", tool_calls=[call(1, "get_weather", ARGUMENTS)]),
    result(1, "get_weather", '{"rain": true}'),
]
TWO_CALLS = [
    THOUGHT | {"tool_calls": [call(1, "get_weather", {"city": "Oslo"}), call(2, "clock", {})]},
    result(2, "clock", "noon"),
    result(1, "get_weather", ODD),
]
TEXT_CALL = {"role": "assistant", "tool_calls": [call(1, "clock", '{"zone": "UTC"}')]}
PROMPT = {"add_generation_prompt": True}

CONVERSATIONS = [
    {
        "messages": messages,
        "tools": None,
        "documents": None,
        "add_generation_prompt": False,
        "bos_token": "<s>",
        "eos_token": "</s>",
        **more,
    }
    for messages, more in [
        ([QUESTION], PROMPT),
        ([QUESTION, ANSWER], {}),
        ([SYSTEM, QUESTION, ANSWER, QUESTION], PROMPT | {"enable_thinking": False}),
        ([turn(role, ODD) for role in ("system", "user", "assistant", "user", "assistant")], {}),
        ([QUESTION, THOUGHT, QUESTION, THOUGHT], {"enable_thinking": True}),
        ([QUESTION, turn("assistant", "<think>\nHm.\n</think>\n\nSo.")] * 2, {}),
        ([SYSTEM, QUESTION], PROMPT | {"tools": TOOLS, "reasoning_effort": "high"}),
        ([QUESTION, *ONE_CALL, ANSWER], {"tools": TOOLS}),
        ([SYSTEM, QUESTION, *TWO_CALLS], PROMPT | {"tools": TOOLS}),
        ([QUESTION, TEXT_CALL, result(1, "clock", parts("noon")), ANSWER], {"tools": [CLOCK]}),
        ([turn(role, parts(" a ", "é")) for role in ("system", "user", "assistant")], {}),
        ([turn("user", parts(None, "What?")), turn("assistant", parts("A cat."))], PROMPT),
        ([QUESTION, ANSWER], {"documents": [{"title": "T", "text": ODD}]}),
        ([turn("user", ""), turn("assistant", None)], {}),
        ([ANSWER, ANSWER, SYSTEM, turn("developer", "No."), turn("critic", "Hm.")], {}),
        ([], PROMPT),
    ]
]
