"""What is understood in English is understood in each language, or is said not to be."""

import pytest

from fracspawner.errors import UserError
from fracspawner.roster import Question, Student, read, words
from fracspawner.roster.languages import LANGUAGES
from tests.roster.files import roster

# A table's headings; a student, a teacher, active, suspended, an average and no group.
TABLES = [
    ("Username,Roles,Status,Groups", "Student,Teacher,Active,Suspended,Average,No groups"),
    (
        "Nom d’utilisateur,Rôles,Statut,Groupes",
        "Étudiant,Enseignant non éditeur,Actif,Suspendu,Moyenne,Aucun groupe",
    ),
    (
        "Anmeldename,Rollen,Status,Gruppen",
        "Teilnehmer/in,Trainer*in,Aktiv,Inaktiv,Durchschnitt,Keine Gruppe",
    ),
    (
        "Nombre de usuario,Roles,Estado,Grupos",
        "Estudiante,Profesor/a,Activo,No activo,Promedio,Sin grupo",
    ),
    ("Nome utente,Ruoli,Stato,Gruppi", "Studente,Docente,Attiva,Sospesa,Media,Nessun gruppo"),
    (
        "Gebruikersnaam,Rollen,Status,Groepen",
        "Leerling,Leraar,Actief,Geschorst,Gemiddelde,Geen groep",
    ),
    ("Nome de utilizador,Papel,Estado,Grupos", "Aluno,Professor,Ativo,Suspenso,Média,Sem grupo"),
    ("Användarnamn,Roller,Status,Grupper", "Student,Lärare,Aktiv,Spärrad,Medelvärde,Ingen grupp"),
    ("Логин,Роли,Статус,Группы", "Студент,Учитель,Активно,Заблокировано,Итого,Нет групп"),
    ("用户名,角色,状态,小组", "学生,教师,活动的,已暂停,平均值,没有小组"),
    ("ユーザ名,ロール,ステータス,グループ", "学生,教師,アクティブ,一時停止,平均,グループなし"),
]
# A Moodle grading worksheet's headings, and the start of its first cell.
WORKSHEETS = [
    ("Identifier,Full name,Email address,Status,Grade", "Participant "),
    ("Identifiant,Nom complet,Adresse de courriel,Statut,Note", "Participant"),
    ("ID,Vollständiger Name,E-Mail-Adresse,Status,Bewertung", "Teilnehmer/in"),
    ("Kennung,Vollständiger Name,E-Mail-Adresse,Status,Bewertung", "Teilnehmer"),
    ("Identificador,Nombre completo,Dirección de correo,Estado,Calificación", "Participante"),
    ("Identificativo,Nome,Indirizzo email,Stato,Valutazione", "Partecipante"),
    ("Identificatie,Volledige naam,E-mailadres,Status,Beoordeling", "Deelnemer"),
    ("Identificador,Nome completo,E-mail,Estado,Nota", "Participante"),
    ("Identifierare,Fullständigt namn,E-postadress,Status,Betyg", "Deltagare"),
    ("Идентификатор,Полное имя,Адрес электронной почты,Статус,Оценка", "Участник"),
    ("标识符,全名,电子邮件地址,状态,成绩", "参与人"),
    ("ID,フルネーム,メールアドレス,ステータス,評定", "参加者"),
]


@pytest.mark.parametrize(("headings", "cells"), TABLES)
def test_staff_leavers_and_summaries_are_skipped(headings, cells):
    student, teacher, active, suspended, average, no_group = cells.split(",")
    found = roster(
        f'{headings}\ns1,{student},{active},"A, B"\nt1,{teacher},{active},\n'
        f's2,{student},{suspended},A\ns3,"{teacher}, {student}",{active},{no_group}\n{average},,,'
    )
    assert found.students == (Student("s1", None, ("A", "B")), Student("s3"))
    assert [skip.reason for skip in found.skipped] == ["staff", "inactive", "not_student"]
    assert found.notices == ()


@pytest.mark.parametrize(("headings", "participant"), WORKSHEETS)
def test_a_worksheet_gives_addresses_and_not_participants_numbers(headings, participant):
    found = roster(f"{headings}\n{participant}4101,Student One,one@example.org,Draft,")
    assert found.students == (Student("one@example.org", "Student One"),)
    assert (found.format, len(found.notices)) == ("moodle", 1)
    assert headings.rpartition(",")[2] not in [column.heading for column in found.columns]
    with pytest.raises(UserError, match="only participants' numbers"):
        read(f"{headings}\n{participant}4101,,,Draft,")


def test_a_word_for_both_logins_and_ids_is_judged_by_its_cells():
    assert roster("Identifiant,Courriel\naun,a@example.org").logins == ["aun"]
    assert roster("Identifiant,Nom\nparticipant1,Un").logins == ["participant1"]
    assert roster("Identifiant,Nom\n2027001,Un").logins == ["2027001"]
    assert roster("Kennung,Anmeldename,E-Mail\n2027001,aun,a@example.org").logins == ["aun"]
    assert isinstance(read("Identifiant,Courriel\n2027001,a@example.org"), Question)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Username,Role\ns1,Student\ns2,Opettaja", 'Under "Role", "Opettaja" could not'),
        ("Логин,Статус\ns1,Активно\ns2,В отпуске", 'Under "Статус", "В отпуске" could not'),
        ("Username,Status\ns1,Active\ns2,Failed", 'Under "Status", some cells could not'),
        ("Username,Qualité\ns1,Étudiant\ns2,Enseignant", 'of "Qualité" was not understood'),
        ("Username,Stand\ns1,Angemeldet\ns2,Abgemeldet", 'of "Stand" was not understood'),
    ],
)
def test_what_is_not_understood_is_said(text, said):
    found = roster(text)
    assert found.logins == ["s1", "s2"]
    (notice,) = found.notices
    assert said in notice


@pytest.mark.parametrize(("yes", "no"), [("Oui", "Non"), ("Да", "Нет"), ("はい", "いいえ")])
def test_blackboards_availability(yes, no):
    assert roster(f"Username,Availability\ns1,{yes}\ns2,{no}").logins == ["s1"]


@pytest.mark.parametrize("joiner", ["et", "und", "y", "en", "och", "и"])
def test_a_joining_word_is_not_a_login(joiner):
    found = roster(f"dave, erin {joiner} frank")
    assert found.logins == ["dave", "erin", "frank"]
    assert f'"{joiner}" was taken to mean' in found.skipped[0].message
    assert roster(f"dave\n{joiner}\nfrank").logins == ["dave", joiner, "frank"]


@pytest.mark.parametrize("nothing", ["#NV", "k.A.", "aucun", "Ninguno", "#Н/Д", "なし"])
def test_a_word_for_nothing_is_not_a_login(nothing):
    assert roster(f"Username,Name\ns1,One\n{nothing},Two").skipped[0].reason == "no_login"


def test_one_languages_word_does_not_spoil_anothers_list():
    assert roster("Apellidos,Usuario\nMedel,amedel\nMedia,bmedia").logins == ["amedel", "bmedia"]
    assert roster("roller\nsmith").logins == roster("roller, smith").logins == ["roller", "smith"]
    assert roster("Roll,Name\ncs2701,Student One").logins == ["cs2701"]


def test_a_translated_test_student_is_found_in_a_file_that_was_sorted():
    text = f"Student,SIS Login ID\nÉtudiant test,{'ab' * 20}\nUn,student1"
    assert roster(text).logins == ["student1"]


@pytest.mark.parametrize(
    ("one", "other"), [("student", "staff"), ("active", "inactive"), ("yes", "no")]
)
def test_no_word_has_opposite_meanings_and_none_is_missing(one, other):
    assert words.keys(lambda x: getattr(x, one)).isdisjoint(words.keys(lambda x: getattr(x, other)))
    assert all(all(map(words.key, vars(language).values())) for language in LANGUAGES)
