import pytest

from truefit import DataError
from truefit.tables import open_table

CLEAN = {"x": [1.5, 2.5, 4.0], "y": [10, 20, 35], "g": ["a", "b c", "a"]}
BODY = "1.5,10,a\n2.5,20,b c\n4,35,a\n"
PLAIN = "x,y,g\n" + BODY

SAVED_AS = {
    "plain": PLAIN,
    "semicolons": PLAIN.replace(",", ";"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "aligned": '  x    y  g\n1.5   10  a\n2.5\t20  "b c"\n  4   35  a  \n',
    "aligned with tabs": 'x\t\ty\tg\n1.5\t10\ta\n2.5\t20\t"b c"\n4\t\t35\ta\n',
    "windows": PLAIN.replace("\n", "\r\n"),
    "windows twice": PLAIN.replace("\n", "\r\r\n"),
    "old mac": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.strip(),
    "dos end mark": PLAIN + "\x1a",
    "byte-order mark": "\ufeff" + PLAIN,
    "padded": 'x , y, "g"\n1.5 , 10, "a"\n2.5 , 20, "b c" \n4 , 35,  a \n',
    "all quoted": '"x","y","g"\n"1.5","10","a"\n"2.5","20","b c"\n"4","35","a"\n',
    "double spaced": PLAIN.replace("\n", "\n\n"),
    "blank lines": "\n\nx,y,g\n1.5,10,a\n  \n2.5,20,b c\n\n4,35,a\n\n\n",
    "bare separators below": PLAIN + ",,\n,,\n",
    "title": "Sales report\n\n" + PLAIN,
    "title with commas": "Sales, by region, last year\n\n" + PLAIN,
    "padded title": "Sales report,,\n,,\n" + PLAIN,
    "details": "Exported,2024-05-01\nRows,3\n" + PLAIN,
    "comments": "# made by hand, on a Monday\n# version 2\n" + PLAIN,
    "commented header": "# " + PLAIN,
    "group names": "size,,kind\n" + PLAIN,
    "units": "x,y,g\n(m),[kg],\n" + BODY,
    "totals": PLAIN + "Total,65,\n",
    "separator line": "sep=;\n" + PLAIN.replace(",", ";"),
    "trailing separators": PLAIN.replace("\n", ",\n"),
    "trailing in the header": "x,y,g,\n" + BODY,
    "trailing in the body": "x,y,g\n" + BODY.replace("\n", ",\n"),
    "pandas index": ",x,y,g\n0,1.5,10,a\n1,2.5,20,b c\n2,4,35,a\n",
    "write.csv": '"","x","y","g"\n"p",1.5,10,"a"\n"q",2.5,20,"b c"\n"r",4,35,"a"\n',
    "write.table": '"x" "y" "g"\n"1" 1.5 10 "a"\n"2" 2.5 20 "b c"\n"3" 4 35 "a"\n',
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, save, form):
    assert read(save(SAVED_AS[form])) == CLEAN


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,2\n3,4\n", {"V1": [1, 3], "V2": [2, 4]}),
        ("0,1\n1,2.9\n2,5.1\n", {"V1": [0, 1, 2], "V2": [1, 2.9, 5.1]}),
        ("?,2\n3,4\n5,6\n", {"V1": [None, 3, 5], "V2": [2, 4, 6]}),
        ("a,?\nb,4\nc,6\n", {"V1": ["a", "b", "c"], "V2": [None, 4, 6]}),
        ("a,\nb,4\nc,6\n", {"V1": ["a", "b", "c"], "V2": [None, 4, 6]}),
        ("1,5;2,5\n3,5;4,5\n", {"V1": [1.5, 3.5], "V2": [2.5, 4.5]}),
        ("Report\n\n1,2\n3,4\n", {"V1": [1, 3], "V2": [2, 4]}),
        ("0,1\n0.5,1.5\n2.5,3.5\n", {"0": [0.5, 2.5], "1": [1.5, 3.5]}),
        ("k,2019,2020\na,5,6\nb,7,8\n", {"k": ["a", "b"], "2019": [5, 7], "2020": [6, 8]}),
        ("y,1,2,3\n5,6,7,9\n1,1,2,2\n", {"y": [5, 1], "1": [6, 1], "2": [7, 2], "3": [9, 2]}),
        ("x y\n1,5 2,5\n3,5 4\n", {"x": [1.5, 3.5], "y": [2.5, 4]}),
        ("# x y\n1e0 2e0\n3e0 4e0\n", {"x": [1, 3], "y": [2, 4]}),
        ("room\tn\nRoom 1\t5\nRoom 2\t6\n", {"room": ["Room 1", "Room 2"], "n": [5, 6]}),
        ("a,b\nu,v\nw,z\n", {"a": ["u", "w"], "b": ["v", "z"]}),
        ("a,b\nu,NA\n", {"a": ["u"], "b": [None]}),
        ("a,b\n", {"a": [], "b": []}),
        ("x,x,x.1\n1,2,3\n", {"x": [1], "x.2": [2], "x.1": [3]}),
        ("a,,b\n1,2,3\n", {"a": [1], "V2": [2], "b": [3]}),
        (",y\n0.5,2\n1.5,3\n", {"V1": [0.5, 1.5], "y": [2, 3]}),
        ('"a\nb",c\n1,2\n', {"a b": [1], "c": [2]}),
        ("^a$,*\n1,2\n", {"^a$": [1], "*": [2]}),
        ("a,b\nx^2,1\nx^3,2\n", {"a": ["x^2", "x^3"], "b": [1, 2]}),
        ('a,b\n5" nail,1\n6" nail,2\n', {"a": ['5" nail', '6" nail'], "b": [1, 2]}),
        ("a,b\n1,2\n,\n3,4\n", {"a": [1, None, 3], "b": [2, None, 4]}),
        ("a,b\nBP,5\nEni,6\nTotal,7\n", {"a": ["BP", "Eni", "Total"], "b": [5, 6, 7]}),
        ("a,b,c\nu,51,\nv,688,\n,739,\n", {"a": ["u", "v"], "b": [51, 688], "c": [None, None]}),
        ("x\n1\n\n3\n\n\n", {"x": [1, None, 3]}),
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("unit price\n1\n2\n", {"unit price": [1, 2]}),
        ("city\nNew York\nSan Jose\n", {"city": ["New York", "San Jose"]}),
        ("room\nRoom 1\nRoom 2\n", {"room": ["Room 1", "Room 2"]}),
    ],
)
def test_shapes_that_could_be_mistaken(read, save, text, expected):
    assert read(save(text)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "Line 3 .* has 2 fields, but the table has 3"),
        ("a,b,c\n1,2\n3,4\n", "Line 2 .* has 2 fields"),
        ("a,b\n1,2\n3\n", "Line 3 .* has 1 field,"),
        ("a,b\n1,2,3\n4,5\n6,7\n", "Line 2 .* has 3 fields"),
        ("a,b\n1,5,2\n2,5,3\n", "Line 2 .* has 3 fields"),
        ("a,b,\n1,2,\n3,\n5,6,\n", "Line 3 .* has 2 fields"),
        ("1,2\n3,4,5\n6,7,8\n9,1,2\n", "Line 1 .* has 2 fields"),
        ("a b\n1 2\n3\n4 5\n", "Line 3 .* has 1 field"),
        ('Title\n\na,b\n1,"x\ny"\n\n2\n3,z\n', "Line 7 "),
        ('a,b\n1,u\n2,"v\n3,w\n', "Line 3 .* quote"),
        ('a,b\n1,u\n2,"v\n3,"w"\n4,z\n', "Line 3 .* quote"),
        ("a,b\noops,2\n3,4\n5,6\n", "'oops' at line 2 "),
        ("a,b\nu,oops\nv,4\nw,6\n", "'oops' at line 2 "),
        ("a,b\nu,oops\nv,4\n", "'oops' at line 2 "),
        ("a,b\nm,kg\n3,4\n5,6\n", "'m' at line 2 "),
        ("oops,2.5\n3.5,4\n5,6\n", "Line 1 .* header=True .*--no-header"),
        ("", "no data"),
        ("\n \n", "no data"),
    ],
)
def test_a_broken_file_is_refused_at_its_line(read, save, text, message):
    with pytest.raises(DataError, match=message):
        read(save(text))


def test_options_override_what_is_found(read, save):
    assert read(save("1,2\n3,4\n"), header=True) == {"1": [3], "2": [4]}
    assert read(save("a,b\nc,d\n"), header=False) == {"V1": ["a", "c"], "V2": ["b", "d"]}
    assert read(save("a:b\n1:2\n"), separator=":") == {"a": [1], "b": [2]}
    assert read(save("a§b\n1§2\n"), separator="§") == {"a": [1], "b": [2]}
    assert read(save("a b\tc\n1\t2\n"), separator="tab") == {"a b": [1], "c": [2]}
    assert read(save("1,5\n2,5\n"), decimal=",") == {"V1": [1.5, 2.5]}


def test_saying_that_there_is_no_header_drops_no_row(read, save):
    with pytest.raises(DataError, match="'a' at line 1 "):
        read(save("a,b\n1,2\n3,4\n"), header=False)


@pytest.mark.parametrize(
    ("form", "note"),
    [
        ("title", "starts at line 3"),
        ("totals", "totals at line 5"),
        ("pandas index", "unnamed first column"),
        ("decimal commas", "Commas in 'x' were read as decimal marks"),
    ],
)
def test_choices_are_noted(save, form, note):
    table = open_table(save(SAVED_AS[form]))
    list(table.batches(list(table.kinds)))
    (found,) = table.notes
    assert note in found
