import json
import random
import string
from base64 import b64encode

import pytest

from memoryd.text.redaction import frozen, frozen_2, redact
from tests.text.secret_layouts import HARMLESS_LAYOUTS, LAYOUTS
from tests.text.secret_shapes import KEY_PLACES, LOOK_ALIKES, PASSWORD_PLACES

# Made-up secrets are built from parts, so that no scanner takes this file for a leak.
RANDOM = "q7Zp" + "3LmX9vKd" * 4
PASSWORD = "hunter" + "2x"
BEGIN, END = (f"-----{edge} RSA PRIVATE" + " KEY-----" for edge in ("BEGIN", "END"))

ISSUED = [
    *(prefix + RANDOM for prefix in ("sk-", "sk-ant-api03-", "sk_live_", "ghp_", "github_pat_")),
    *(prefix + RANDOM for prefix in ("glpat-", "xoxb-", "AIza", "hf_", "npm_")),
    "AKIA" + "Q7ZP3LMX9VKDQ7ZP",
    ".".join(["eyJ" + RANDOM, "eyJ" + RANDOM, RANDOM]),
    f"{BEGIN}\n{RANDOM}\n{RANDOM}==\n{END}",
    f"{BEGIN}\\n{RANDOM}\\n{END}",
    f"{BEGIN}\n{RANDOM}\n{RANDOM}",
]
PLACES = [
    "export DEPLOY_TOKEN=§",
    "export DEPLOY_TOKEN='§' && make",
    "PGPASSWORD=§ psql -h db",
    "STRIPE_KEY=§",
    "aws_secret_access_key = §",
    "postgres://app:§@db.example.com:5432/app",
    "redis://:§@localhost",
    "https://example.com/feed?access_token=§&page=2",
    "Server=db;Password=§;Database=app",
    "deploy --password § --verbose",
    "deploy --api-key=§",
    "mysql -u root -p§ app",
    "curl -s -u admin:§ https://example.com",
    'curl -H "Authorization: Bearer §" https://example.com',
    "authorization: Basic §",
    '{"Authorization": "Bearer §"}',
    "X-Api-Key: §",
    '{"clientSecret": "§", "id": 4}',
    '{\\"password\\": \\"§\\"}',
    '{"env": "A=1\\nAPI_KEY=§\\nB=2"}',
    "db:\r\n  password: §\r\n  port: 5432",
    'connect(user="app", password="§")',
    'api_key: str = "§"',
    'os.environ["API_KEY"] = "§"',
    "İstanbul 数据库 password=§",
    "The staging password is §.",
]
HARMLESS = [
    "the token comes from the environment",
    "The password is stored in the vault.",
    "Pass a bearer token in the Authorization header.",
    "Authorization: required for every route",
    "token: the unit that budgets are counted in",
    "commit 3fa9c21d0b7e4f5a8c6d1e2f3a4b5c6d7e8f9a0b",
    "session 123e4567-e89b-12d3-a456-426614174000",
    "token = get_token()",
    "token = tokens[0]",
    "self.password = password",
    "password = new_value",
    "max_tokens=4096",
    "def load(path, password=None):",
    '{"--db-password": db_password}',
    "MAX_TOKEN=4096",
    "token = token2",
    "first_pass = result2",
    'SORT_KEY="col1_name"',
    "connect(password=given)",
    "password: str",
    "password: Optional[str] = None",
    "secret: Uint8Array;",
    "api_key=settings.api_key",
    'api_key = os.environ["API_KEY"]',
    "if password == expected:",
    "export API_KEY=$OTHER_KEY",
    "token: ${{ secrets.GITHUB_TOKEN }}",
    "API_KEY=<your key>",
    "export API_KEY=sk-...",
    "SECRET=os.getenv(name)",
    "usage: login --token TOKEN",
    "API_KEY=\nPORT=8080",
    'input("Password: ") + "x"',
    'eos_token = "</s>"',
    "PWD=/home/app/src",
    "PRIMARY_KEY=user_id",
    "postgres://app:${DB_PASSWORD}@db/app",
    "http://localhost:3000/@scope/package",
    "ssh://git@example.com:22/repo.git",
    "docker login --password-stdin",
    "the --password flag is gone",
    "task-runner-configuration-for-2024 and sk-learn-compatible-estimators",
    f'if line == "{BEGIN}":',
]


@pytest.mark.parametrize("secret", ISSUED, ids=range(len(ISSUED)))
def test_a_credential_is_known_by_its_shape(secret):
    assert redact(f"Try {secret}, then retry.") == "Try [REDACTED], then retry."


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("secret", [RANDOM, PASSWORD], ids=["key", "password"])
def test_a_secret_is_known_by_its_place(place, secret):
    assert redact(place.replace("§", secret)) == place.replace("§", "[REDACTED]")


@pytest.mark.parametrize(
    ("place", "secret"),
    [
        ("DB_PASSWORD=§", "swordfish"),
        ("DB_PASSWORD=§", "Tr0ub(4dor"),
        ("DB_PASSWORD=§", "sword.fish"),
        ("export API_TOKEN=§", "ABCDEFGHIJKLMNOP"),
        ("password: §", "swordfish"),
        ("host=db password=§ user=app", "swordfish"),
        ("<password>§</password>", "swordfish"),
        ("api_key=§", "abcdefghijklmnop"),
        ("https://§@example.com/repo.git", RANDOM),
        ("Cookie: §", f"session={RANDOM}; theme=dark"),
        ("password: §", "sword!fish"),
        ("[client]\npassword = §", "Moss4-gravel-Otter"),
        ('password = "§"', "correct horse battery"),
        ('password = """§"""', "sword'fish"),
        ("SECRET_KEY = '''§'''", RANDOM),
        ("数据库 password\N{FULLWIDTH COLON}§", RANDOM),
        ("amqp://guest:§@broker/", "p@ss:word"),
        ("amqp://guest:§@broker/", "ab/cd+9Z"),
    ],
)
def test_a_password_need_not_look_random(place, secret):
    assert redact(place.replace("§", secret)) == place.replace("§", "[REDACTED]")


@pytest.mark.parametrize("text", HARMLESS + LOOK_ALIKES + HARMLESS_LAYOUTS)
def test_code_and_prose_are_left_alone(text):
    assert redact(text) == text


def test_redacting_twice_changes_nothing():
    chance = random.Random(0)
    parts = [*ISSUED, *HARMLESS, *(place.replace("§", PASSWORD) for place in PLACES)]
    for _ in range(2000):
        once = redact(chance.choice(["\n", " ", ", ", ""]).join(chance.sample(parts, 3)))
        assert redact(once) == once


@pytest.mark.parametrize(
    ("places", "secret"),
    [(PASSWORD_PLACES + KEY_PLACES, RANDOM), (PASSWORD_PLACES, "Summer" + "2024!")],
    ids=["generated", "chosen"],
)
def test_everyday_secrets_go_and_what_is_around_them_stays(places, secret):
    found = [redact(place.replace("§", secret)) for place in places]
    assert found == [place.replace("§", "[REDACTED]") for place in places]


@pytest.mark.parametrize("secret", [RANDOM, "Summer" + "2024!"], ids=["generated", "chosen"])
def test_a_name_is_paired_with_its_value_in_any_layout(secret):
    assert [text for text in LAYOUTS if secret in redact(text.replace("§", secret))] == []


RECORDS = [
    "env:\n  - name: DB_USER\n    value: shop\n  - name: DB_PASSWORD\n    value: §\n  - name: X",
    '{\n  "Value": "§",\n  "Tags": {\n    "team": "till"\n  },\n  "Name": "/db/password"\n}',
    '{\n  "db_password": {\n    "value": "§"\n  },\n  "zone": {\n    "value": "north"\n  }\n}',
    'SECRET_KEY = (\n    "§"\n)\nGREETING = (\n    "Good morning"\n)',
    '~ password = "§" -> "§"\n~ size = "small" -> "large"',
    "db:\n  password: >-\n    §\n  pool: evening",
]
MARGINS = {
    "none": lambda n: "",
    "cat -n": lambda n: f"{n:6}\t",
    "read": lambda n: f"{n:6}→",
    "grep": lambda n: f"k8s/web.yaml-{n}-" if n % 2 else f"k8s/web.yaml:{n}:",
    "diff": lambda n: "+",
    "quote": lambda n: "> ",
    "compose": lambda n: "web-1  | ",
}


@pytest.mark.parametrize("margin", MARGINS)
@pytest.mark.parametrize("wrap", ["plain", "crlf", "json"])
def test_margins_and_escapes_change_nothing(margin, wrap):
    for record in RECORDS:
        text = "\n".join(MARGINS[margin](n) + line for n, line in enumerate(record.split("\n"), 8))
        if wrap == "crlf":
            text = text.replace("\n", "\r\n")
        elif wrap == "json":
            text = json.dumps({"output": text}, ensure_ascii=False)
        assert redact(text.replace("§", RANDOM)) == text.replace("§", "[REDACTED]")


@pytest.mark.parametrize(
    "place",
    [
        *("MAIL_PASSWORD=§\nFROM=The Shop", "db:\n  password: § # old", "mail.password=§"),
        *("DB_PW='§'", "define( 'DB_PASSWORD', '§' );", 'os.Setenv("SMTP_PASSWORD", "§")'),
        'props.setProperty("password", "§");',
    ],
)
def test_a_password_may_have_spaces(place):
    assert redact(place.replace("§", "plum tree ladder")) == place.replace("§", "[REDACTED]")


@pytest.mark.parametrize(
    "place",
    ["  password: §", "DB_PASS=§\nPORT=80", 'secret = "§"', "spring.datasource.password=§"],
)
def test_passwords_with_symbols_go_whole(place):
    chance, alphabet = (
        random.Random(0),
        string.ascii_letters + string.digits + "!@#$%^&*()[]{}<>:;,?",
    )
    secrets = ["".join(chance.choices(alphabet, k=20)) for _ in range(500)]
    back = [redact(place.replace("§", secret)) for secret in secrets]
    leaks = [s for s, b in zip(secrets, back, strict=True) if s[:6] in b or s[-6:] in b]
    assert len(leaks) <= 5


@pytest.mark.parametrize(
    "text",
    [
        f"-ghp_{RANDOM}",
        f"next=%2Fhome%3Dghp_{RANDOM}",
        f"\x1b[1mpassword\x1b[0m: \x1b[32m{RANDOM}\x1b[0m",
        f"\x1b]8;;https://ci:{RANDOM}@example.com\x07the build\x1b]8;;\x07",
        f"/bot1234567890:AA{RANDOM}/getMe",
        f"id.pem:1:{BEGIN}\nid.pem-2-{RANDOM}",
        f'"{BEGIN}\\n" +\n  "{RANDOM}\\n" +',
        "AKIA" + f"Q7ZP3LMX9VKDQ7ZP,{RANDOM}Ab/9",
    ],
)
def test_a_secret_is_found_among_marks(text):
    assert RANDOM[:12] not in redact(text)


def test_base64_goes_only_if_it_holds_a_secret():
    key, login, plain = (
        b64encode(text.encode()).decode()
        for text in (
            f"{BEGIN}\n{RANDOM}\n{END}",
            f'{{"password": "{PASSWORD}"}}',
            '{"page": 2, "size": 50}',
        )
    )
    assert redact(f"{key} {login} {plain}") == f"[REDACTED] [REDACTED] {plain}"


def test_the_frozen_rules_do_not_improve():
    assert frozen.redact(f"DB_PW={PASSWORD}") == f"DB_PW={PASSWORD}"
    assert frozen_2.redact("DB_PW=plum tree ladder") == "DB_PW=[REDACTED] tree ladder"
    assert frozen.redact('"jsonwebtoken": "^9.0.2"') == '"jsonwebtoken": "[REDACTED]"'
