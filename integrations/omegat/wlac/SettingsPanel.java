package wlac;

import java.awt.BorderLayout;
import java.awt.GridLayout;
import java.io.IOException;
import java.net.URI;
import java.net.URISyntaxException;
import java.util.LinkedHashMap;
import java.util.Map;
import javax.swing.JLabel;
import javax.swing.JPanel;
import javax.swing.JPasswordField;
import javax.swing.JTextArea;
import javax.swing.JTextField;
import org.omegat.core.Core;

/** The fields of the settings page. */
@SuppressWarnings("serial")
final class SettingsPanel extends JPanel {
    private final Settings settings;
    private final Map<String, JTextField> fieldsByKey = new LinkedHashMap<>();
    private final JPanel form = new JPanel(new GridLayout(0, 1, 0, 4));
    private final JTextArea status = new JTextArea(4, 44);

    SettingsPanel(Settings settings, ServerConnection server) {
        super(new BorderLayout(0, 12));
        this.settings = settings;
        addField(Settings.URL, "Server address:", 'S', new JTextField());
        addField(Settings.API_KEY, "API key, if the server has keys:", 'K', new JPasswordField());
        if (Core.getProject().isProjectLoaded()) {
            addField(Settings.getProjectKey(Core.getProject().getProjectProperties()),
                    "wlac project that stores this OmegaT project's translations, if any:", 'P', new JTextField());
        } else {
            form.add(new JLabel("Open an OmegaT project to set its wlac project."));
        }
        status.setEditable(false);
        status.setFocusable(false);
        status.setOpaque(false);
        status.setLineWrap(true);
        status.setWrapStyleWord(true);
        status.setText(server.getLastError().isEmpty() ? "" : "The last request failed: " + server.getLastError());
        add(form, BorderLayout.NORTH);
        add(status, BorderLayout.CENTER);
        showSavedValues();
    }

    void showSavedValues() {
        fieldsByKey.forEach((key, field) -> field.setText(settings.getValue(key)));
    }

    void showDefaultValues() {
        fieldsByKey.forEach((key, field) -> field.setText(Settings.getDefault(key)));
    }

    /** Returns whether the values can be saved. If not, the panel shows why. */
    boolean validateValues() {
        if (!isHttpUrl(fieldsByKey.get(Settings.URL).getText().trim())) {
            status.setText("Write the server address as in http://127.0.0.1:8000.");
            return false;
        }
        return true;
    }

    void saveValues() {
        fieldsByKey.forEach((key, field) -> settings.setValue(key, field.getText().trim()));
        try {
            settings.save();
        } catch (IOException exception) {
            Core.getMainWindow().showMessageDialog("The wlac settings were not saved: " + exception);
        }
    }

    private void addField(String key, String caption, char mnemonic, JTextField field) {
        JLabel label = new JLabel(caption);
        label.setLabelFor(field);
        label.setDisplayedMnemonic(mnemonic);
        form.add(label);
        form.add(field);
        fieldsByKey.put(key, field);
    }

    private static boolean isHttpUrl(String text) {
        try {
            return text.matches("(?i)https?://[^?#]+") && new URI(text).getAuthority() != null;
        } catch (URISyntaxException exception) {
            return false;
        }
    }
}
