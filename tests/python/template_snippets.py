"""Small templates: tables of them, and seeded random ones."""

VARIABLES = {
    "s": " Añb, 世界\u00a0🙂\n",
    "w": 'it\'s a-b (c) "D"\r\n\nx\x1c\x00\x7f\u200b',
    "n": 3,
    "f": -2.5,
    "xs": [3, 1, 2, 1],
    "ws": ["b", "A", "a", "É"],
    "d": {"b": 1, "items": [None, True], "A": {"x": 1e-7}, "pop": 2, "_p": 3},
    "ms": [{"r": "u", "i": 2}, {"r": "a", "i": 1, "t": [{"k": "v"}]}, {"r": "U", "i": 2}],
    "big": {f"k{i}": i for i in range(40)},
}

# Each line renders in jinja2, and must give the same text.
EXPRESSIONS = r"""
[none, true, False, u, 1.0, 1e16, 1e15, 0.0001, 0.00001, -0.0, (), (1,), {1: 2, 1.0: 3, true: 4}]
[s, w, "'", '"', '\\', '\x80\xa0\xad\U0001f642\ue000\101\q\a' "b"], d, 5.684341886080802e-14
-7 // 2, -7 % 2, 7 % -2, 7 / 2, 2 ** 3 ** 2, f % 2, true + true, -n | abs, 1 + 2 * 3, 1 ~ 2 * 3
1 < n <= 3, 1 < 0 < u, [1, 'a'] < [1, 'b'], (1,) == [1], u == v, 1 == 1.0, 'é' > 'z', not 1 == 2
0 or '', 1 and [], u or 2, 1 if u, 1 if 0 else 2 if 0 else 3, 'b' in d, 1 not in xs, 1 in u
s[2], s[-2], s[99], s[-99], s[2:-2], s[::-1], s[7:1:-2], s | length, xs[1:], xs[-9:9:2], xs.0
d.b, d.pop, d['pop'], d['items'], d._p, d.items is callable, d.nothing, none.x, d[[]], xs[true]
d.get('b'), d.get('c'), d.get('c', 1), d.keys() | list, d.values() | list, d.items() | list
big.k39, big.k40, big == dict(big), dict(d, z=1, **{'b': 2}), namespace(big, a=1).k7
s.strip(), s.lstrip(' ñA'), s.rstrip(), w.split(), w.split(None, 1), w.rsplit(None, 2)
'aaa'.split('aa'), 'aaa'.rsplit('aa'), ''.split(','), w.split(sep=' ', maxsplit=1), w.splitlines()
s.replace('', '-'), s.replace('', '-', 2), w.replace(' ', '', 1), s.find('世'), s.rfind('x')
s.startswith((' B', ' A')), s.endswith('\n'), w.removeprefix('it'), s.count(''), xs.count(1)
s.upper(), 'ÉÀ Ж' | lower, 'éCOLE' | capitalize, w | title, "it's aB".title(), xs.index(2)
'-'.join(ws), '{} {{{}}}'.format(xs, none), 'ab' * 2, 2 * [1], range(5, 0, -2) | list
w | indent, w | indent(2, true, true), w | indent('>'), n | replace(3, 4), none | trim
u | default(1), '' | default(1), '' | d(1, true), none | default(1), u | length, u | string
' 12 ' | int, '1.9' | int, 'x' | int(7), f | int, none | int, '1e3' | float, '-0' | float
['<' + '&' | safe + "'", '<' | safe ~ '<', ('<' | safe | trim)[0] + '>', '<' | e | e] | join
d | tojson, w | tojson, s | tojson(ensure_ascii=true), {1: (), none: {}} | tojson(indent=2)
d | tojson(indent='\t', sort_keys=true), d | tojson(separators=(',', ':')), d | tojson(2)
ws | sort, ws | sort(true, true), ms | sort(attribute='i', reverse=true), d | dictsort
ws | unique | list, ws | min, ms | max(attribute='i'), xs | sum, ms | sum('i', 1), xs | join(1)
xs | first, s | last, [] | first, xs | reverse | list, s | reverse, d | items | list, d | list
ms | map(attribute='t.0', default=0) | list, ws | map('replace', 'a', 'b') | join, none | map | list
ms | selectattr('t') | list, ms | rejectattr('r', 'in', 'ua') | list, xs | select('odd') | list
u is iterable, u is sequence, d is sequence, true is number, true is integer, 0 is false
n is divisibleby 3, n is not even, d is mapping, 0 is sameas false, [] | select and 1
strftime_now('%a %A %b %B %d %-d %e %F %H %I %j %m %M %p %S %T %y %Y %%')
1 | nothing if false else 2, s.nothing() if false else 2, f | round if false else 2
"""

STATEMENTS = r"""
{% for x in xs %}{{ n }}{% set n = x %}{{ n }}{% endfor %}{{ n }}
{% for x in xs %}{{ n }}{% endfor %}{% set n = 1 %}{{ n }}
{% for x in xs %}{{ n }}{% endfor %}{% if f %}{% set n = 1 %}{% endif %}
{% macro m(a, b=a) %}{{ a, b, n }}{% endmacro %}{% set n = 7 %}{{ m(1), m(b=2), m() }}
{% macro m(k) %}{{ k }}{{ m(k - 1) if k }}{% endmacro %}{{ m(40) | length }}
{% macro m(a) %}{% macro i() %}{{ a }}{% endmacro %}{% set a = 2 %}{{ i() }}{% endmacro %}{{ m(1) }}
{% for x in xs %}{{ loop.index, loop.revindex0, loop.last, loop.previtem }}{% endfor %}
{% for x in xs if x != 2 %}{{ loop.nextitem, loop.length, loop.first, loop.depth }}{% endfor %}
{% set z = namespace(a=1) %}{% for x in xs if z.a %}{% set z.a = x > 1 %}{{ x }}{% endfor %}
{% for x in xs %}{% set o = loop %}{% for y in 'ab' %}{{ o.index0 }}{% endfor %}{% endfor %}
{% for x in xs %}{% if x == 1 %}{% continue %}{% elif x == 2 %}{% break %}{% endif %}x{% endfor %}
{% for x in xs %}{% break %}{% else %}a{% endfor %}{% for x in u %}{% else %}b{% endfor %}
{% for a, (b, c) in [[1, 'xy']] if a %}{{ c }}{% endfor %}{% set a, b = 1, 2 %}{{ b }}
{% set a | upper %}x{% set n = 1 %}{% endset %}{{ a, n }}{% filter trim %} y {% endfilter %}
{% generation %}{% set n = 1 %}{{ n }}{% endgeneration %}{{ n }}
{% set a = s + 'x' + 'y' %}{% set b = a + 'b' %}{{ a + 'c', b, a }}
{% set a = xs + [1] + [2] + [3] %}{% set b = a + [4] %}{{ a + [5], b, a }}
{{ {'a': {'b': '}}'}} }}{# {{ #}{ {{ '{% x %}' }}
"""

# jinja2 raises on each.
FAULTS = r"""
u.x
u + 1
u | tojson
u | int
'a' + 1
1 < 'a'
1 // 0
none | length
xs | select | length
1 in none
1 in 'a'
[] in d
xs.append(1)
d.update(a=1)
range(100001)
namespace(_a=1)
s | nothing
s.strip(chars=' ')
dict(a=1, **{'a': 2})
raise_exception('No: ' ~ xs)
"""

# jinja2 renders each, and the subset refuses it with these words.
REFUSALS = {
    "{{ 9223372036854775807 + 1 }}": "an integer beyond 64 bits",
    "{{ 1e308 * 10 }}": "a float that overflows",
    "{{ 'ß' | upper }}": "changing the case of U+00DF",
    "{{ 'ΑΣ' | lower }}": "changing the case of U+03A3",
    "{{ ['\\u0378'] }}": "the repr of the unassigned U+0378",
    "{{ '%d' % 1 }}": "formatting a string with %",
    "{{ f | round }}": "the filter 'round'",
    "{{ s is lower }}": "the test 'lower'",
    "{{ s.zfill(3) }}": "the method 'zfill' of a string",
    "{{ '1_0' | int }}": "the filter 'int' on \"1_0\"",
    "{{ d.items }}": "printing a method",
    "{{ joiner()() }}": "the function 'joiner'",
    "{{ strftime_now('%c') }}": "%c in a date's format",
    "{% set g = d.get %}{{ g('b') }}": "calling the method 'get' apart from its object",
    "{% set g = xs | select %}{{ g | list, g | list }}": "a second pass over a generator",
    "{% for x in xs %}{{ [loop] }}{% endfor %}": "this use of 'loop'",
    "{% for x in xs recursive %}{% endfor %}": "a recursive loop",
    "{% macro m() %}{{ varargs }}{% endmacro %}": "the special name 'varargs'",
    "{% raw %}'{% endraw %}": "the statement 'raw'",
    "{% with a = 1 %}{% endwith %}": "the statement 'with'",
}

ATOMS = r"""s w n f xs ws d ms u s w xs ws ms none true false 0 1 2 -1 -3 0.5 '' 'a' 'r' 'i' '<'
'12' '\n' [] {} d.A ms[1] range(3) d.items() d.keys() d.values() (s|safe) (1,'a')"""
OPERATORS = "+ - * / // % ** ~ ~ == != < <= > >= and or in"
FILTERS = """string safe e trim lower upper capitalize title replace indent default int float abs
length list first last reverse join items dictsort sort unique min max sum tojson map('string')
map(attribute='r') select reject('none') selectattr('i','gt',1) rejectattr('t') map('length')"""
TESTS = """defined undefined none boolean integer float number string mapping sequence iterable
callable true false escaped odd even sameas(none) in(xs) eq(1) lt(2) divisibleby(2)"""
METHODS = """strip lstrip rstrip split rsplit splitlines startswith endswith removesuffix find rfind
index count replace lower title join format get keys items"""


def random_expression(random, depth):
    def word(words):
        return random.choice(words.split())

    def inner():
        text = random_expression(random, depth - random.choice([1, 1, 2]))
        return f"({text})" if random.random() < 0.7 else text

    def arguments():
        return ", ".join(word(ATOMS) for _ in range(random.choice([0, 0, 1, 1, 1, 2, 3])))

    def bound():
        return random.choice(["", "", "n", "1", "-1", "-2", "9", "none"])

    forms = [
        lambda: f"{inner()} {word(OPERATORS)} {inner()}",
        lambda: f"{inner()} | {word(FILTERS)}",
        lambda: f"{inner()} | {word(FILTERS)} | list",
        lambda: f"{inner()} | {word(FILTERS).split('(')[0]}({arguments()})",
        lambda: f"{inner()} is {word(TESTS)}",
        lambda: f"{random.choice([inner(), 's', 'w'])}.{word(METHODS)}({arguments()})",
        lambda: f"{inner()}[{inner()}]",
        lambda: f"{inner()}[{bound()}:{bound()}:{bound()}]",
        lambda: f"{word('not - +')} {inner()}",
        lambda: f"{inner()} if {inner()}" + random.choice(["", f" else {inner()}"]),
        # Without the `n`, jinja2 would fold the dict and raise on a bad key that is never reached.
        lambda: random.choice(["[%s, %s]", "{1: n, %s: %s}", "(%s, %s)"]) % (inner(), inner()),
    ]
    return random.choice(forms)() if depth > 0 else word(ATOMS)


def random_statements(random, depth):
    """Few names in many scopes, and every kind of whitespace around the tags."""

    def space():
        return "".join(
            random.choices([" ", "\n", "\t", "\r\n", "\u2003", "x"], k=random.randrange(3))
        )

    def tag(text, brackets="%%"):
        left, right = random.choices(["", "", "-", "+"], k=2)
        right = right.replace("+", "") if brackets == "{}" else right
        return f"{space()}{{{brackets[0]}{left} {text} {right}{brackets[1]}}}{space()}"

    def name():
        return random.choice(["n", "f", "a"])

    def operand():
        return random.choice([name(), name(), "z.k", "loop is defined and loop.last", "1", "0"])

    def body():
        return random_statements(random, depth - 1)

    def loop():
        head = f"for {name()} in {random.choice(['xs', '[]'])}"
        head += random.choice(["", f" if {operand()}"])
        leave = tag(f"if {operand()}") + tag(random.choice(["break", "continue"])) + tag("endif")
        return tag(head) + body() + leave + body() + tag("else") + body() + tag("endfor")

    def macro():
        head = f"macro m{depth}({name()}={operand()})"
        return tag(head) + body() + tag("endmacro") + body() + tag(f"m{depth}()", "{}")

    simple = [
        lambda: tag(f"{operand()}, {name()}", "{}"),
        lambda: tag(f"set {name()} = {operand()}"),
        lambda: tag(f"set z.k = {operand()}"),
        lambda: tag("note", "##"),
    ]
    nested = [
        loop,
        macro,
        lambda: tag(f"if {operand()}") + body() + tag(f"elif {operand()}") + body() + tag("endif"),
        lambda: tag(f"set {name()}") + body() + tag("endset"),
        lambda: tag("generation") + body() + tag("endgeneration"),
    ]
    forms = simple + nested if depth > 0 else simple
    return "".join(random.choice(forms)() for _ in range(random.randrange(1, 4)))
