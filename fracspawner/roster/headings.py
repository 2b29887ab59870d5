"""What a heading says its column holds, whatever its case, accents, spacing or language."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from typing import Literal

Kind = Literal["login", "email", "id", "name", "first", "last", "section", "role", "status"]
IDENTIFYING: tuple[Kind, ...] = ("login", "email", "id")

_WORDS: dict[Kind, str] = {
    "login": """login, logins, login id, login name, sis login id, username, usernames, user,
        users, netid, netids, uniqname, unikey, eid, upn, eppn, samaccountname, account,
        account name, hub login, hub user, hub username, jupyterhub user, jupyterhub username,
        github username, student login, student username, usuario, nombre de usuario,
        nom d'utilisateur, identifiant, benutzername, anmeldename, kennung, gebruikersnaam,
        nome utente, nome de usuário, användarnamn, логин, 用户名, ユーザー名, ユーザ名""",
    "email": """email, emails, mail, email address, email addresses, email id, student email,
        school email, university email, correo, correo electrónico, dirección de correo,
        dirección de correo electrónico, courriel, adresse de courriel, adresse e-mail,
        e-mail-adresse, e-mailadres, indirizzo email, endereço de e-mail, e-postadress,
        адрес электронной почты, 电子邮件地址, 邮箱, メールアドレス""",
    "id": """id, ids, uid, user id, student id, student ids, sis user id, id number, identifier,
        student number, student no, id de estudiante, número de id, numéro d'identification,
        id-nummer, matrikelnummer, 学号""",
    "name": """name, names, full name, display name, student, students, student name,
        nombre completo, nom complet, vollständiger name, naam, 姓名, 氏名""",
    "first": "first name, first, given name, forename, nombre, prénom, vorname, voornaam, nome",
    "last": """last name, last, surname, family name, apellido, apellidos, apellido(s), nom,
        nom de famille, nachname, achternaam, cognome, sobrenome""",
    "section": """section, sections, section name, lab section, group, groups, group name,
        child course id, sección, grupo, grupos, groupe, groupes, gruppe, gruppen, groep,
        groepen, gruppo, gruppi""",
    "role": "role, roles, rol, rôle, rolle",
    "status": """status, enrollment status, enrolment status, availability, disponibilidad,
        disponibilité, verfügbarkeit, beschikbaarheid""",
}
_GRADE_HEADING = re.compile(
    r"(?<![a-z])(scores?|grades?|points?|pts|totals?|marks?|results?|gpa|feedback|comments?|"
    r"penalty|notes?|notas?|punkte|calificaci[oó]n|quiz|exam|midterm|homework|hw)(?![a-z])"
    r"|%|\(\d+\)$|\(real\)",
    re.IGNORECASE,
)


def key(heading: str) -> str:
    """A heading's letters and digits, with no case or accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", heading[:200]).casefold()))


_KINDS = {key(word): kind for kind, words in _WORDS.items() for word in words.split(",")}


def kind_of(heading: str) -> Kind | None:
    # Unsplit lines must not match: "user,name" is two headings.
    if len(heading) > 80 or re.search(r"[\d@,;|\t]", heading):
        return None
    # The second form is for "Username (required)".
    return _KINDS.get(key(heading)) or _KINDS.get(key(heading.partition("(")[0]))


def count_known(cells: Iterable[str]) -> int:
    return sum(kind_of(cell) is not None for cell in cells)


def is_grade_heading(heading: str) -> bool:
    return kind_of(heading) is None and bool(_GRADE_HEADING.search(heading))
