from medvqa.teaching.glossary import about_data, terms_in


def test_each_data_set_of_the_shipped_model_is_explained(model):
    names = {row["data"] for row in model.description["results"]}
    assert names
    assert [name for name in names if not about_data(name)] == []


def test_only_the_terms_in_use_are_explained():
    assert [term for term, _ in terms_in(["Pixel AUPR for hard exudates", "Recall of grade 1"])] == ["Recall", "AUPR"]
    assert about_data("Somebody's own photos") == ""
