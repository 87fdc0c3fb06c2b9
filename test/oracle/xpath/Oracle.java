import java.io.File;
import java.math.BigDecimal;
import java.nio.file.*;
import java.util.*;
import javax.xml.XMLConstants;
import javax.xml.namespace.NamespaceContext;
import javax.xml.parsers.DocumentBuilderFactory;
import javax.xml.xpath.*;
import org.w3c.dom.*;

/**
 * Writes the JDK's answers to cases.txt, and to a table of axes and one of comparisons.
 * From the repository's root: java test/oracle/xpath/Oracle.java [output file]
 */
public class Oracle {
    static final String DATA = "internal/xpath/testdata/";
    static final Map<String, String> PREFIXES =
        Map.of("m", "urn:m", "d", "urn:d", "in", "urn:inner", "xml", XMLConstants.XML_NS_URI);
    static final XPath XPATH = XPathFactory.newInstance().newXPath();
    static final StringBuilder OUT = new StringBuilder();
    static Element context;

    public static void main(String[] args) throws Exception {
        XPATH.setNamespaceContext(new NamespaceContext() {
            public String getNamespaceURI(String prefix) { return PREFIXES.get(prefix); }
            public String getPrefix(String uri) { throw new UnsupportedOperationException(); }
            public Iterator<String> getPrefixes(String uri) { throw new UnsupportedOperationException(); }
        });
        for (String line : Files.readAllLines(Path.of("test/oracle/xpath/cases.txt"))) {
            if (line.endsWith(".xml")) open(line);
            else if (!line.isEmpty() && !line.startsWith("#")) answer(line);
        }
        open("nested.xml");
        axes();
        comparisons();
        Files.writeString(Path.of(args.length > 0 ? args[0] : DATA + "golden.txt"), OUT);
    }

    static void axes() throws Exception {
        for (String axis : List.of("child", "descendant", "descendant-or-self", "parent", "ancestor", "ancestor-or-self",
                "following", "following-sibling", "preceding", "preceding-sibling", "self", "attribute"))
            for (String origin : List.of("/r/a/a", "//a", "//b", "//text()", "//@i"))
                for (String test : List.of("node()", "*[1]", "*[last()]", "b[.>1][2]"))
                    answer(origin + "/" + axis + "::" + test);
    }

    static void comparisons() throws Exception {
        for (String op : List.of("=", "!=", "<", "<=", ">", ">="))
            for (String left : List.of("//b", "//@j", "none", "'2'", "1", "false()"))
                for (String right : List.of("//@i", "none", "'2.0'", "6", "true()"))
                    answer(left + " " + op + " " + right);
    }

    static void open(String name) throws Exception {
        DocumentBuilderFactory factory = DocumentBuilderFactory.newDefaultNSInstance();
        factory.setCoalescing(true);
        context = factory.newDocumentBuilder().parse(new File(DATA + name)).getDocumentElement();
        OUT.append(name).append('\n');
    }

    static void answer(String expression) throws Exception {
        Object value = XPATH.evaluateExpression(expression, context).value();
        OUT.append(expression).append('\t').append(describe(value)).append('\n');
    }

    static String describe(Object value) {
        if (value instanceof XPathNodes nodes) {
            StringBuilder out = new StringBuilder("nodes");
            for (Node node : nodes) out.append(" /").append(address(node));
            return out.toString();
        }
        if (value instanceof Double n)
            return "number " + (Double.isFinite(n) ? BigDecimal.valueOf(n).stripTrailingZeros().toPlainString() : n);
        if (value instanceof Boolean) return "boolean " + value;
        return "string \"" + ((String) value).replace("\n", "\\n") + "\"";
    }

    /** Names a node by its position, and those of its ancestors, among their siblings. */
    static String address(Node node) {
        if (node instanceof Attr a) return address(a.getOwnerElement()) + "@" + a.getName();
        if (node instanceof Document) return "";
        int position = 0;
        for (Node n = node; n != null; n = n.getPreviousSibling()) position++;
        return address(node.getParentNode()) + position + ".";
    }
}
