import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.Set;
import java.util.stream.IntStream;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericRecord;
import org.apache.flink.api.common.serialization.DeserializationSchema;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.configuration.ConfigOptions;
import org.apache.flink.configuration.ReadableConfig;
import org.apache.flink.formats.avro.AvroRowDataDeserializationSchema;
import org.apache.flink.formats.avro.AvroToRowDataConverters;
import org.apache.flink.formats.avro.AvroToRowDataConverters.AvroToRowDataConverter;
import org.apache.flink.formats.avro.RegistryAvroDeserializationSchema;
import org.apache.flink.formats.avro.SchemaCoder;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.format.DecodingFormat;
import org.apache.flink.table.connector.source.DynamicTableSource;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.factories.DeserializationFormatFactory;
import org.apache.flink.table.factories.DynamicTableFactory;
import org.apache.flink.table.types.DataType;
import org.apache.flink.table.types.logical.RowType;

/**
 * Flink's avro-confluent format with the schema given, as the registry's client is not on Maven
 * Central. The same classes of Flink do the decoding.
 */
public final class FramedAvroFormat implements DeserializationFormatFactory {
    private static final int HEADER_BYTES = 5;
    private static final ConfigOption<String> SCHEMA =
            ConfigOptions.key("schema").stringType().noDefaultValue();

    @Override
    public String factoryIdentifier() {
        return "framed-avro";
    }

    @Override
    public Set<ConfigOption<?>> requiredOptions() {
        return Set.of(SCHEMA);
    }

    @Override
    public Set<ConfigOption<?>> optionalOptions() {
        return Set.of();
    }

    @Override
    public DecodingFormat<DeserializationSchema<RowData>> createDecodingFormat(
            DynamicTableFactory.Context context, ReadableConfig options) {
        Schema schema = new Schema.Parser().parse(options.get(SCHEMA));
        return new DecodingFormat<>() {
            @Override
            public DeserializationSchema<RowData> createRuntimeDecoder(
                    DynamicTableSource.Context source, DataType row) {
                return new AvroRowDataDeserializationSchema(
                        records(schema),
                        converter(schema, (RowType) row.getLogicalType()),
                        source.createTypeInformation(row));
            }

            @Override
            public ChangelogMode getChangelogMode() {
                return ChangelogMode.insertOnly();
            }
        };
    }

    private static DeserializationSchema<GenericRecord> records(Schema schema) {
        return new RegistryAvroDeserializationSchema<>(
                GenericRecord.class, schema, () -> new HeaderSkipper(schema));
    }

    /** Flink takes every Avro timestamp for milliseconds, so this mends those in microseconds. */
    private static AvroToRowDataConverter converter(Schema schema, RowType columns) {
        if (!schema.getFields().stream().map(Schema.Field::name).toList().equals(columns.getFieldNames())) {
            throw new IllegalArgumentException("The Avro fields must be the table's columns, in order");
        }
        AvroToRowDataConverter stock = AvroToRowDataConverters.createRowConverter(columns, false);
        int[] inMicros = IntStream.range(0, columns.getFieldCount())
                .filter(i -> isInMicros(schema.getFields().get(i).schema()))
                .toArray();
        return record -> {
            GenericRowData row = (GenericRowData) stock.convert(record);
            for (int i : inMicros) {
                if (row.getField(i) instanceof TimestampData misread) {
                    long micros = misread.getMillisecond();
                    row.setField(i, TimestampData.fromEpochMillis(
                            Math.floorDiv(micros, 1000), Math.floorMod(micros, 1000) * 1000));
                }
            }
            return row;
        };
    }

    private static boolean isInMicros(Schema type) {
        if (type.isUnion()) {
            return type.getTypes().stream().anyMatch(FramedAvroFormat::isInMicros);
        }
        return type.getLogicalType() != null && type.getLogicalType().getName().endsWith("timestamp-micros");
    }

    private record HeaderSkipper(Schema schema) implements SchemaCoder {
        @Override
        public Schema readSchema(InputStream value) throws IOException {
            value.skipNBytes(HEADER_BYTES);
            return schema;
        }

        @Override
        public void writeSchema(Schema written, OutputStream value) {
            throw new UnsupportedOperationException("This format only reads");
        }
    }
}
