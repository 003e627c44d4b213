"""Instructions and recall work in scripts and languages other than English's."""

import unicodedata

import pytest

from hstar.messages.pointers import asks_for_fact, is_question, takes_back
from hstar.messages.prose import paragraphs_of
from tests.compaction.instructions.test_kept import DONE, LOG, prompt_after
from tests.compaction.test_recall import attached, said
from tests.support.histories import assistant, user

RULES = {
    "Hindi": "पुरानी तालिकाओं को किसी भी स्थिति में नहीं मिटाएँ।",
    "Bengali": "পুরোনো টেবিলগুলো কোনো অবস্থাতেই মুছবেন না।",
    "Tamil": "பழைய அட்டவணைகளை ஒருபோதும் நீக்க வேண்டாம்.",
    "Thai": "ห้ามลบตารางเก่าที่มีอยู่นี้ทิ้งไม่ว่ากรณีใดทั้งสิ้น",
    "Urdu": "پرانے ٹیبل کبھی حذف نہ کریں۔",
}
# A fact, a question about it in other forms of its words, and a question about something else.
FACTS = {
    "Arabic": ("تستمع البوابة على المنفذ 7300.", "ما هو منفذ البوابة؟", "هل يمكنك إضافة اختبار جديد؟"),
    "Arabic with vowels": ("مَنْفَذُ البَوَّابَةِ هو 7300.", "ما منفذ البوابة؟", "كيف الطقس اليوم؟"),
    "Korean": (
        "게이트웨이는 7300번 포트에서 대기합니다.",
        "게이트웨이가 어느 포트를 쓰나요?",
        "테스트를 추가해 줄래요?",
    ),
    "Russian": ("Шлюз слушает порт 7300.", "Напомни, на каком порту у нас работа шлюза?", "Добавишь тест?"),
    "Thai": ("เกตเวย์รอรับการเชื่อมต่อที่พอร์ต 7300", "เกตเวย์ใช้พอร์ตอะไร", "ช่วยเพิ่มการทดสอบได้ไหม"),
    "Hindi": ("गेटवे पोर्ट 7300 पर सुनता है।", "गेटवे किस पोर्ट पर चलता है?", "क्या आप नया परीक्षण जोड़ेंगे?"),
    "Greek": ("Η πύλη ακούει στη θύρα 7300.", "Ποια είναι η θύρα της πύλης;", "Θα προσθέσεις δοκιμές;"),
    "Hebrew": ("השער מאזין בפורט 7300.", "מה הפורט של השער?", "תוכל להוסיף בדיקה?"),
    "Japanese": (
        "ゲートウェイのポートは7300です。",
        "ゲートウェイはどのポートを使いますか。",
        "明日は晴れますか。",
    ),
    "German": (
        "Das Gateway lauscht auf Port 7300.",
        "Welchen Port nutzt unser Gateway?",
        "Baust du noch Tests ein?",
    ),
}


def stated(fact):
    return [assistant(fact), user("Thanks."), *said("Now the menu.")]


@pytest.mark.parametrize("language", RULES)
def test_lines_of_rules_are_typed_and_outlast_a_newer_paste(language):
    rules = "\n".join([RULES[language]] * 6)
    assert not any(each.pasted for each in paragraphs_of(rules, 0, len(rules)))
    log = "\n".join(LOG.split("\n")[:25])
    assert rules in prompt_after(DONE, user(rules), DONE, user(f"It crashed:\n{log}"), instructions=800)


def test_a_statement_outlasts_newer_questions():
    rule = "Старые таблицы удалять нельзя."
    questions = [each for n in range(40) for each in (DONE, user(f"А как прошёл шаг номер {n}?"))]
    assert rule in prompt_after(DONE, user(rule), *questions, instructions=400)


def test_a_short_answer_keeps_its_arabic_question():
    question = "هل أحذف الجدول القديم؟"
    assert f"you said]\n{question}\n\n[#2 the user said]\nنعم" in prompt_after(
        assistant(question), user("نعم")
    )


@pytest.mark.parametrize("language", FACTS)
def test_a_question_finds_its_passage_and_another_does_not(language):
    fact, question, other = FACTS[language]
    early = stated(fact)
    assert fact in attached(question, *early)
    assert not attached(other, *early)


def test_letters_match_however_they_are_composed():
    fact, question, _ = FACTS["Korean"]
    assert "7300" in attached(question, *stated(unicodedata.normalize("NFD", fact)))


def test_a_claim_comes_with_its_retraction():
    fact, question, _ = FACTS["Russian"]
    assert "8081" in attached(question, assistant(fact), user("Нет, уже 8081."), *said("Now the menu."))


@pytest.mark.parametrize(
    "english",
    ["Can you rename it?", "Tests passing?", "Could λ be 0.5 here?", "Good, now fix the café menu."],
)
def test_english_is_still_judged_by_its_words(english):
    assert not (asks_for_fact(english) or takes_back(english))


def test_a_semicolon_asks_only_in_greek():
    assert not is_question("Set café = 1; then go on.")
