"""Secrets at `§` that only the structure around them pairs with a name, and look-alikes."""

LAYOUTS = [
    '{"SecretList":[{"Value":"§","Key":"stripe_secret"}]}',
    (
        "{\n"
        '  "ARN": "arn:aws:secretsmanager:eu-west-1:1:secret:prod/db-AbCdEf",\n'
        '  "Name": "prod/db",\n'
        '  "SecretString": "§",\n'
        '  "VersionStages": ["AWSCURRENT"]\n'
        "}"
    ),
    '[\n  {\n    "name": "SMTP_PASSWORD",\n    "slotSetting": false,\n    "value": "§"\n  }\n]',
    "Name  : AdminPassword\nValue : §",
    "charts/values.yaml-40-  adminPassword: >-\ncharts/values.yaml-41-    §",
    "@@ -3,2 +3,2 @@\n   - name: REDIS_PASSWORD\n-    value: oldvalue\n+    value: §",
    "api-1  | 2025-03-01T10:00:00Z config loaded db_password=§ pool=5",
    '      + administrator_login_password = "§"',
    (
        "  ~ environment {\n"
        "      ~ variables = {\n"
        '          ~ "DB_PASS" = "abc" -> "§"\n'
        "        }\n"
        "    }"
    ),
    " id | login |     password\n----+-------+------------------\n  1 | ada   | §\n(1 row)",
    "username,password,role\nada,§,admin",
    "INSERT INTO accounts (login, password) VALUES ('ada', '§');",
    'conn = psycopg2.connect(\n    host="db",\n    password=\n        "§",\n)',
    "$db = new PDO($dsn, 'shop', '§');",
    'mysqli_connect("localhost", "root", "§", "shop");',
    'var cred = new NetworkCredential("svc", "§");',
    "ftp.login('ada', '§')",
    'val dbPassword: String = "§"',
    'var dbPassword string = "§"',
    'config :shop, Repo, password: "§", pool_size: 10',
    '(def db {:user "shop" :password "§"})',
    "<Parameter>\n  <Name>DbPassword</Name>\n  <Value>§</Value>\n</Parameter>",
    '<setting name="MailPassword" serializeAs="String">\n  <value>§</value>\n</setting>',
    "[client]\nuser = shop\npassword = §",
    '$env:DB_PASSWORD = "§"',
    "aws ssm put-parameter --name /app/db_password --type SecureString --value §",
    'az keyvault secret set --vault-name kv --name smtp-password --value "§"',
    "mysql -h db \\\n  -u root \\\n  -p§ shop",
    'args: ["--requirepass", "§"]',
    "args:\n  - --db-password\n  - §",
    "Key         Value\n---         -----\npassword    §\nusername    shop",
    "=== shop Config Vars\nMAIL_PASSWORD:   §\nPORT:            80",
    "{'name': 'DB_PASSWORD', 'value': '§'}",
    'Environment="DB_PASSWORD=§"',
    'password = os.environ.get("PGPW") or "§"',
    'const secret =\n  "§";',
    "ada@example.com / password: §",
    "await page.fill('#password', '§');",
    (
        'resource "aws_ssm_parameter" "db" {\n'
        '  name  = "/db/password"\n'
        '  type  = "SecureString"\n'
        '  value = "§"\n'
        "}"
    ),
    '{"apiVersion":"v1","data":{"url":"§"},"kind":"Secret"}',
    "3f2a1bc9 (Ada 2025-01-02 10:00:00 +0000 12) DB_PASSWORD=§",
    "# password: §",
    "curl -d 'username=ada&password=§' https://shop.example/login",
    (
        "  {\n"
        '    "key": "DATABASE_PASSWORD",\n'
        '    "protected": true,\n'
        '    "masked": false,\n'
        '    "value": "§"\n'
        "  }"
    ),
    "- ParameterKey: MasterUserPassword\n  ParameterValue: §",
    'env {\n  name  = "SMTP_PASS"\n  value = "§"\n}',
    '    14\t  db_password = sensitive("§")',
    "compose.yml-12-      POSTGRES_PASSWORD:\ncompose.yml-13-        §",
    '+++ b/.env\n+DB_PASSWORD="§"\n+DEBUG=1',
    '{"stdout": "ok\\r\\n{\\"Name\\": \\"db/password\\", \\"Value\\": \\"§\\"}"}',
    (
        "{\n"
        '  "passwords": [\n'
        "    {\n"
        '      "name": "password2",\n'
        '      "value": "§"\n'
        "    }\n"
        "  ],\n"
        '  "username": "reg"\n'
        "}"
    ),
    'Outputs:\n\nadmin_password = "§"',
    "USER      PASSWORD           HOST\nada       §   db1",
    "┌──────┬──────────┐\n│ user │ password │\n├──────┼──────────┤\n│ ada  │ § │",
    "const pool = mysql.createPool({ user: 'shop', password: '§' })",
    'new UsernamePasswordAuthenticationToken("ada", "§")',
    "pika.PlainCredentials('guest', '§')",
    'ds.setPassword(\n    "§"\n);',
    'req.SetBasicAuth("ada", "§")',
    'ldap.simple_bind_s("cn=admin", "§")',
    "password: &db_pw §",
    "DB_PASSWORD=§ # rotated in May",
    "<password>\n  §\n</password>",
    "<Password><![CDATA[§]]></Password>",
    'PASSWORD = """\n§\n"""',
    '@Value("${db.password:§}")',
    "my $passwd = '§';",
    'let password = String::from("§");',
    'docker run -e "MSSQL_SA_PASSWORD=§" -p 1433:1433 mssql',
    "kubectl set env deploy/web DB_PASSWORD=§",
    "Generated admin password: §",
    "Your temporary password is:\n\n  §",
    "INFO  [main] DataSource{url=jdbc:x, password=§, pool=4}",
    "Config(user='ada', password='§')",
    "smbclient //srv/share -U ada%§",
    "npm config set //reg.example/:_password §",
    "ALTER USER ada PASSWORD = '§';",
    "vault kv put secret/shop password=§ user=ada",
    "Environment:\n      DB_USER:      shop\n      DB_PASSWORD:  §",
]
HARMLESS_LAYOUTS = [
    "password: Password for the database user.",
    "    :param password: the user's password",
    "  password: z.string().min(8),",
    'RESET_PASSWORD = "reset_password"',
    'const TOKEN_KEY = "auth_token_v2";',
    '"forgotPassword": "Forgot your password?"',
    "password_field: input2",
    (
        "- name: DB_PASSWORD\n"
        "  valueFrom:\n"
        "    secretKeyRef:\n"
        "      name: db-v2\n"
        "      key: password"
    ),
    "- name: DB_PASSWORD_FILE\n  value: /run/secrets/db",
    "      ~ password = (sensitive value)",
    "      + secret_string = (known after apply)",
    '<input type="password" name="password" value={password} />',
    '{ name: "password", label: "Password", type: "password" }',
    "secret: my-app-tls",
    "existingSecret: postgres-credentials",
    'credentials: "same-origin"',
    "token = lexer.next_token()",
    "if (password.length < 8) {",
    "password: string;",
    "  password: SecretStr",
    "| password | string | The account's password |",
    "id,password_changed_at\n1,2024-01-02",
    "Password: required, at least 8 characters",
    'error: password authentication failed for user "shop"',
    "Enter password:\nERROR 1045 (28000): Access denied",
    'login(page, "admin", password)',
    'socket.connect("tcp", "127.0.0.1:8080")',
    "PASS=0\nFAIL=0",
    "tests/test_auth.py::test_password_reset PASSED",
    "max_tokens: 4096",
    "api_key: Optional[str] = Field(default=None)",
    "authToken: this.config.authToken,",
    "SECRET_KEY=changeme-in-production-please...",
    '"private_key_type": "secp256k1"',
    'cache_key = "v2-9f8c2d7e41ab77c0"',
    "secretKey: tls.key",
    "passwordEncoder: bcrypt",
    'password = getpass.getpass("Database password: ")',
    "The secret is stored in base64",
    'git commit -m "fix: password reset e2e"',
    "mkdir -p build/out2",
    'tokenizer: "cl100k_base"',
    'showPassword: "eye-off"',
    'bind_password: "{{ ldap_password }}"',
    "password: hashed password as bytes",
    "password (str): Plain text password.",
    "  password: user.password_hash,",
    "  password: await hash(input)",
    '"password_confirmation": "Repeat it"',
    'PASSWORD_HASHERS = [\n    "django.contrib.auth.hashers.Argon2PasswordHasher",\n]',
    'AUTH_PASSWORD_VALIDATORS = [\n    {"NAME": "django.x.MinimumLengthValidator"},\n]',
    "- name: Reset the admin password\n  default: later",
    'variable "db_password" {\n  type      = string\n  sensitive = true\n}',
    'output "db_password" {\n  value     = random_password.db.result\n  sensitive = true\n}',
    "- name: API_TOKEN\n  value: ${{ secrets.API_TOKEN }}",
    "{ name: 'password', value: form.password }",
    '<Field name="password" value="" type="password" />',
    "secrets:\n  db_password:\n    file: ./db_password.txt",
    "secrets:\n  - db_password\n  - api_key",
    "imagePullSecrets:\n  - name: regcred",
    "password:\n  type: string\n  format: password\n  minLength: 8",
    "case 'password':\n  return validate(v)",
    "if not password:\n    abort(400)",
    "Secret: a Kubernetes object that holds credentials",
    "secret = base64.b32encode(os.urandom(10))",
    "const password = e.target.value;",
    "password = None",
    "--password PASSWORD   the account's password",
    "--token string   Bearer token for the API server",
    'client.connect("broker", "sensor01")',
    'auth.hasRole(user, "admin")',
    'useAuth("github", "read:user")',
    "route('/login', 'auth.login2')",
    "JWT_SECRET=\nJWT_TTL=3600",
    "password_reset_timeout = 3600",
    "token: 'IDENTIFIER_NAME'",
    '"access_token": "string"',
    "apiKey: process.env.OPENAI_API_KEY!,",
    "key: 'settings-panel-open-v2'",
    "NAME         TYPE     DATA   AGE\ndb-secret    Opaque   2      14d",
    "| Variable | Default |\n|---|---|\n| DB_PASSWORD | none |",
    "Second pass: 1532 rows",
    "password: 'Password must be at least 8 characters'",
    'SECRET_KEY = os.environ.get("SECRET_KEY", "")',
]
