import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import com.jayway.jsonpath.Configuration;
import com.jayway.jsonpath.JsonPath;
import com.jayway.jsonpath.PathNotFoundException;
import com.jayway.jsonpath.spi.json.GsonJsonProvider;
import com.jayway.jsonpath.spi.mapper.GsonMappingProvider;
import java.nio.file.Files;
import java.nio.file.Path;

/** Writes Jayway's answer to each case. Arguments: the testdata folder and the file to write. */
public class Oracle {
    static final Gson GSON = new GsonBuilder().serializeNulls().disableHtmlEscaping().create();

    // Synapse uses the Gson providers. A default Gson would drop members that are null.
    static final Configuration SYNAPSE = Configuration.builder()
            .jsonProvider(new GsonJsonProvider(GSON)).mappingProvider(new GsonMappingProvider()).build();

    public static void main(String[] args) throws Exception {
        Path data = Path.of(args[0]);
        JsonObject documents = JsonParser.parseString(Files.readString(data.resolve("documents.json"))).getAsJsonObject();
        StringBuilder golden = new StringBuilder();
        for (String line : Files.readAllLines(data.resolve("cases.txt"))) {
            String[] parts = line.split(" ", 2);
            // A copy each time, because append() changes the document.
            golden.append(line).append('\t').append(answer(documents.get(parts[0]).deepCopy(), parts[1])).append('\n');
        }
        Files.writeString(Path.of(args[1]), golden);
    }

    static String answer(Object document, String text) {
        JsonPath path;
        try {
            path = JsonPath.compile(text);
        } catch (RuntimeException e) {
            return "invalid";
        }
        try {
            Object result = path.read(document, SYNAPSE);
            return GSON.toJson(result);
        } catch (PathNotFoundException e) {
            return "missing";
        } catch (RuntimeException e) {
            return "error";
        }
    }
}
